"""The compile cache on disk."""

import multiprocessing
import os
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import onnx
import pytest
from small_models import transformer
from support import NARROW_CPU, assert_close, run_tool

import sartor as s

X = np.arange(300, dtype=np.float32)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.delenv("SARTOR_CACHE_MB")
    monkeypatch.setenv("SARTOR_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


def graph_with(last=0.0, length=300, op=s.add):
    g = s.Graph()
    weights = np.ones(length, np.float32)
    weights[-1] = last
    g.output("y", op(g.input("x", ["n"]), g.constant(weights)))
    return g


def last_result(last=0.0, **options):
    return s.compile(graph_with(last), **options).run({"x": X})["y"][-1]


def entries(folder):
    """Each entry's inode, which a second write would change."""
    return {file.name: file.stat().st_ino for file in folder.glob("*.sartor")}


def test_a_second_compile_reads_the_first_ones_code(folder):
    assert last_result() == 299
    first = entries(folder)
    entry = folder / next(iter(first))
    os.utime(entry, (0, 0))
    program = s.compile(graph_with(), threads=3)
    assert len(first) == 1 and entries(folder) == first
    assert entry.stat().st_mtime > 0  # A hit marks the entry as used.
    assert_close(program.run({"x": X})["y"][:-1], X[:-1] + 1)
    assert folder.stat().st_mode & 0o777 == 0o700


def test_whatever_changes_the_code_changes_the_entry(folder):
    assert [last_result(last) for last in (0.0, 5.0, -0.0)] == [299, 304, 299]
    s.compile(graph_with(op=s.subtract))
    for options in [{"optimize": 0}, {"winograd": False}, {"dims": {"n": 300}}]:
        s.compile(graph_with(), **options)
    for x in (X, X + 1):
        assert s.compile(graph_with(), constants={"x": x}).run({})["y"][0] == x[0] + 1
    assert len(entries(folder)) == 9


def test_each_cpu_has_an_entry_of_its_own(folder):
    s.compile(graph_with(), cpu=["x86-64-v3", "x86-64-v4", "aarch64"])
    assert len(entries(folder)) == 3
    s.compile(graph_with(), cpu="x86-64-v4")
    assert len(entries(folder)) == 3
    s.compile(graph_with(), cpu="x86-64-v4+vnni")
    assert len(entries(folder)) == 4
    assert last_result(cpu=NARROW_CPU) == 299


def test_variables_start_from_the_graph_at_hand(folder):
    for initial in (1.0, 2.0):
        g = s.Graph()
        g.output("y", g.variable("v", initial) * 2)
        assert s.compile(g).run({})["y"] == initial * 2
    assert len(entries(folder)) == 1


@pytest.mark.parametrize("damage", ["cut", "flip", "empty", "another's"])
def test_a_damaged_entry_is_replaced(folder, damage):
    last_result(5.0)
    (other,) = folder.iterdir()
    last_result()
    (entry,) = set(folder.iterdir()) - {other}
    good = entry.read_bytes()
    flipped = good[:2000] + bytes([good[2000] ^ 1]) + good[2001:]
    contents = {"cut": good[:-100], "flip": flipped, "empty": b"", "another's": other.read_bytes()}
    entry.write_bytes(contents[damage])
    assert last_result() == 299
    assert entry.read_bytes() == good


def test_the_least_recently_used_entries_go_and_other_files_stay(folder, monkeypatch):
    monkeypatch.setenv("SARTOR_CACHE_MB", "1")
    folder.mkdir(mode=0o700)
    own, stale, fresh = (folder / n for n in ["mine.sartor", ".sartor-1-2", ".sartor-3-4"])
    for file in (own, stale, fresh):
        file.write_bytes(bytes(2 << 20))
    for file in (own, stale):
        os.utime(file, (0, 0))
    s.compile(graph_with(0, 100_000))
    (kept,) = entries(folder).items() - {(own.name, own.stat().st_ino)}
    for last in range(1, 5):
        s.compile(graph_with(last, 100_000))
        s.compile(graph_with(0, 100_000))
    s.compile(graph_with(0, 300_000))  # Only its code fits.
    assert len(entries(folder)) == 4 and kept in entries(folder).items()
    assert own.exists() and fresh.exists() and not stale.exists()


def compile_often(_):
    return [last_result(i % 3) - i % 3 for i in range(12)]


def test_writers_may_race(folder):
    with ProcessPoolExecutor(4, multiprocessing.get_context("spawn")) as pool:
        assert list(pool.map(compile_often, range(4))) == [[299] * 12] * 4
    assert len(list(folder.iterdir())) == 3


def test_it_can_be_off_or_elsewhere(folder, tmp_path):
    onnx.save(transformer(), tmp_path / "model.onnx")
    run_tool("sartor", "run", tmp_path / "model.onnx", "--random", "--no-cache").check_returncode()
    last_result(cache=False)
    last_result(device="reference")
    last_result(cache=tmp_path / "other")
    assert not folder.exists() and len(entries(tmp_path / "other")) == 1
    run_tool("sartor", "run", tmp_path / "model.onnx", "--random").check_returncode()
    assert len(entries(folder)) == 1


def test_a_folder_that_is_unsafe_or_unusable_is_left_alone(folder, tmp_path, monkeypatch):
    folder.mkdir()
    folder.chmod(0o777)
    (tmp_path / "file").touch()
    assert last_result() == last_result(cache=tmp_path / "file/below") == 299
    assert not entries(folder)
    monkeypatch.setenv("SARTOR_CACHE_MB", "2G")
    with pytest.raises(s.Error, match='SARTOR_CACHE_MB must be a number of megabytes, got "2G"'):
        last_result()
