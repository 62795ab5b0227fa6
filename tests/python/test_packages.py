"""Saving and loading programs, and `sartor compile` and `sartor-run`."""

import json
import os
import platform
import subprocess
import sys

import numpy as np
import onnx
import pytest
from package_files import HEADER, checksum, resealed
from small_models import MODELS
from support import (
    BIN,
    assert_close,
    make_model,
    node,
    normal,
    run_emulated,
    run_onnxruntime,
    run_tool,
)

import sartor as s

ALL_CPUS = ["aarch64", "x86-64-v3", "x86-64-v4"]
FOREIGN = "aarch64" if platform.machine() == "x86_64" else "x86-64-v3"


def counter_graph():
    g = s.Graph()
    x = g.input("x", ["n"])
    total = g.variable("total", np.zeros(100, np.float32))
    g.assign(total, total + s.sum(x))
    g.output("y", x * g.default_input("factor", 2.0))
    g.function("read").output("total", s.identity(total))
    return g


@pytest.fixture
def package(tmp_path):
    s.compile(counter_graph()).save(tmp_path / "model.sartor")
    return tmp_path / "model.sartor"


@pytest.mark.parametrize("name", MODELS)
def test_one_package_serves_every_shape_and_cpu(name, tmp_path):
    create, make_inputs, shapes = MODELS[name]
    model = create()
    graph = s.load(model.SerializeToString())
    s.compile(graph, cpu=ALL_CPUS).save(tmp_path / "model.sartor")
    loaded, fresh = s.load_program(tmp_path / "model.sartor", threads=3), s.compile(graph)
    assert (loaded.cpus, loaded.cpu, loaded.threads) == (ALL_CPUS[::-1], fresh.cpu, 3)
    assert loaded.functions == fresh.functions
    for shape in shapes:
        inputs = make_inputs(*shape)
        assert loaded.run(inputs)["y"].tobytes() == fresh.run(inputs)["y"].tobytes()
    assert_close(
        run_emulated(tmp_path, inputs), run_onnxruntime(model, inputs)[0], 1e-5, cancels=True
    )


def test_variables_are_saved_as_they_are_now(package):
    program = s.load_program(package)
    program.run({"x": np.float32([1, 2])})
    program.save(package)  # Over the file that it came from.
    program.run({"x": np.float32([4])})
    assert program.variables["total"][0] == 7
    for source in [package, package.read_bytes()]:
        assert s.load_program(source).run({}, "read")["total"][99] == 3


def test_saving_a_loaded_package_gives_the_same_bytes(tmp_path):
    s.compile(counter_graph(), cpu=ALL_CPUS).save(tmp_path / "first")
    s.load_program(tmp_path / "first").save(tmp_path / "second")
    content = (tmp_path / "first").read_bytes()
    assert content == (tmp_path / "second").read_bytes()
    assert HEADER.unpack_from(content)[:3] == (b"\x89SARTOR\n", 2, len(content))


def test_large_constants_span_blocks_and_are_aligned(tmp_path):
    g = s.Graph()
    table = normal(2300, 1024)
    g.output("y", s.take(g.constant(table), g.input("i", [], "int64"), 0))
    s.compile(g).save(tmp_path / "model")
    content = bytearray((tmp_path / "model").read_bytes())
    assert content.index(table[0].tobytes()) % 64 == 0
    assert content[-8:] == checksum(content[:-8])
    assert_close(s.load_program(tmp_path / "model").run({"i": 2299})["y"], table[-1], 0)
    content[7 << 20] ^= 1
    with pytest.raises(s.Error, match="damaged"):
        s.load_program(content)


def test_every_cut_and_every_changed_byte_is_refused(package):
    content = package.read_bytes()
    for length in range(1, len(content)):
        with pytest.raises(s.Error, match="truncated"):
            s.load_program(content[:length], threads=1)
    for place in range(len(content)):
        damaged = bytearray(content)
        damaged[place] ^= 0x10
        with pytest.raises(
            s.Error, match="damaged|truncated" if place >= 8 else "expected a .sartor"
        ):
            s.load_program(damaged, threads=1)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda b: b[:-9], r"truncated: expected \d+ bytes, got \d+"),
        (lambda b: b + b"\0", "damaged"),
        (lambda b: b"", "got an empty file"),
        (lambda b: resealed(b[:8] + b"\3" + b[9:]), "newer.*version 2 at most, got 3"),
        (lambda b: resealed(b[:24] + b"\xff" * 8 + b[32:]), "expected an aligned section"),
        (lambda b: resealed(b.replace(b"avx", b"zvx").replace(b"neon", b"zeon")), "needs a CPU"),
        (lambda b: MODELS["transformer"][0]().SerializeToString(), "`sartor compile` makes"),
    ],
)
def test_a_bad_file_is_refused_by_name(package, change, message):
    package.write_bytes(change(package.read_bytes()))
    with pytest.raises(s.Error, match=f"model.sartor: .*{message}"):
        s.load_program(package)
    result = run_tool("sartor-run", package, "--random")
    assert (result.returncode, result.stdout) == (1, "")
    assert result.stderr.startswith(f"sartor-run: {package}: ")


def test_a_package_is_no_graph(package):
    with pytest.raises(s.Error, match="got a compiled package"):
        s.load(package)


def test_another_machines_code_is_saved_but_never_run(tmp_path):
    program = s.compile(counter_graph(), cpu=FOREIGN)
    with pytest.raises(s.Error, match="needs a CPU with"):
        program.run({"x": normal(2)})
    program.save(tmp_path / "model.sartor")
    with pytest.raises(
        s.Error, match=rf"needs a CPU with what its code for {FOREIGN} \(\w+\) uses"
    ):
        s.load_program(tmp_path / "model.sartor")
    with pytest.raises(s.Error, match=f'CPUs \\[{FOREIGN}\\], got "z80"'):
        s.load_program(tmp_path / "model.sartor", cpu="z80")


@pytest.mark.skipif(platform.machine() != "x86_64", reason="it emulates older x86 CPUs")
@pytest.mark.skipif(
    "LD_PRELOAD" in os.environ, reason="the emulator cannot run a sanitized program"
)
@pytest.mark.parametrize(("cpu", "status"), [("Nehalem", 1), ("SandyBridge", 1), ("Haswell", 0)])
def test_an_older_cpu_gets_its_code_or_a_refusal(cpu, status, tmp_path):
    s.compile(counter_graph(), cpu=ALL_CPUS).save(tmp_path / "model.sartor")
    command = ["qemu-x86_64", "-cpu", cpu, BIN / "sartor-run", tmp_path / "model.sartor"]
    result = subprocess.run([*command, "--bench", "--seconds=0"], capture_output=True, text=True)
    assert result.returncode == status
    assert "without AVX2" in result.stderr if status else "x86-64-v3" in result.stdout


def test_a_failed_save_leaves_the_old_file(package):
    script = (
        "import resource, signal, sys, sartor\n"
        "program = sartor.load_program(sys.argv[1])\n"
        "signal.signal(signal.SIGXFSZ, signal.SIG_IGN)\n"
        "resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))\n"
        "program.save(sys.argv[1])"
    )
    before = package.read_bytes()
    result = subprocess.run([sys.executable, "-c", script, package], capture_output=True, text=True)
    assert "model.sartor: cannot write the file: File too large" in result.stderr
    assert [file.read_bytes() for file in package.parent.iterdir()] == [before]


def test_the_interpreter_cannot_be_saved(tmp_path):
    with pytest.raises(s.Error, match="got one for the reference interpreter"):
        s.compile(counter_graph(), device="reference").save(tmp_path / "model.sartor")


def test_a_package_holds_the_variants_compiled_so_far(tmp_path):
    inputs = {"x": ["rows", 3], "axes": ([1], "int64")}
    model = make_model([node("ReduceSum", "x axes", keepdims=0)], inputs)
    program = s.compile(s.load(model.SerializeToString()), cpu=ALL_CPUS)
    with pytest.raises(s.Error, match=r'depends on the value of the input "axes": pin'):
        program.save(tmp_path / "model.sartor")
    x = normal(2, 3)
    program.run({"x": x, "axes": [0]})
    program.prepare({"x": x, "axes": [1]})
    program.save(tmp_path / "model.sartor")
    loaded = s.load_program(tmp_path / "model.sartor")
    for axis in (0, 1):
        x = normal(5, 3)
        assert_close(loaded.run({"x": x, "axes": [axis]})["y"], x.sum(axis), cancels=True)
    assert_close(run_emulated(tmp_path, {"x": x, "axes": np.int64([0])}), x.sum(0), cancels=True)
    with pytest.raises(s.Error, match=r'compiled for \("axes" = \[0\]; or "axes" = \[1\]\), got'):
        loaded.run({"x": x, "axes": [-1]})


def test_ranks_sizes_and_defaults_choose_a_saved_variant(tmp_path):
    g = s.Graph()
    x = g.input("x", ["n", 2]) * g.default_input("factor", 2.0) + s.sum(g.input("any", None))
    is_one = s.equal(s.size(x, 0), 1)
    g.output("y", s.cond(is_one, lambda: s.sum(x, 0), lambda: x)[0])
    program = s.compile(g)
    runs = [
        {"x": normal(1, 2), "any": normal()},
        {"x": normal(3, 2), "any": normal()},
        {"x": normal(3, 2), "any": normal(2, 2), "factor": normal()},
    ]
    expected = [program.run(inputs)["y"] for inputs in runs]
    program.save(tmp_path / "model.sartor")
    loaded = s.load_program(tmp_path / "model.sartor")
    for inputs, wanted in zip(runs, expected, strict=True):
        assert_close(loaded.run(inputs)["y"], wanted, 0)
    assert loaded.run({"x": normal(7, 2), "any": normal()})["y"].shape == (7, 2)
    with pytest.raises(s.Error, match='"factor" given and "any" of rank 2'):
        loaded.run({"x": normal(3, 2), "any": normal(2, 2)})


def test_compiling_and_running_from_the_command_line(tmp_path):
    model, inputs = MODELS["transformer"][0](), MODELS["transformer"][1](2, 9)
    onnx.save(model, tmp_path / "model.onnx")
    np.savez(tmp_path / "in.npz", **inputs)
    package = tmp_path / "model.sartor"
    flags = ["-o", package, "--cpu", "native", "--cpu", FOREIGN, "--json", "--no-cache"]
    report = json.loads(run_tool("sartor", "compile", tmp_path / "model.onnx", *flags).stdout)
    assert (report["bytes"], len(report["cpus"])) == (package.stat().st_size, 2)
    for run, bench in [(["sartor", "run"], ["sartor", "bench"]), (["sartor-run"], ["sartor-run"])]:
        run_tool(*run, package, "-i", tmp_path / "in.npz", "-o", tmp_path / "out.npz")
        assert_close(
            np.load(tmp_path / "out.npz")["y"],
            run_onnxruntime(model, inputs)[0],
            1e-5,
            cancels=True,
        )
        (tmp_path / "out.npz").unlink()
        flags = ["--seconds=0", "--json", "--profile", "--dim", "length=5"]
        flags += ["--bench"] * (run == bench)
        report = json.loads(run_tool(*bench, package, *flags).stdout)
        assert report["inputs"] == {"tokens": "int64[1, 5]"}
        assert report["kernels"] and "compile_ms" not in report


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        ("sartor run P --optimize 0", 1, "expected a model for --optimize, got a package"),
        ("sartor run P --fetch y", 1, "expected a model for --fetch"),
        ("sartor compile P -o other", 1, "got a compiled package"),
        ("sartor compile P -o P", 1, "not the model itself"),
        ("sartor compile P", 2, "--output is required"),
        ("sartor-run P --random --dim m=1", 1, 'unknown symbol "m": expected one of [n]'),
        ("sartor-run P --function other", 1, 'unknown function "other"'),
        ("sartor-run P", 1, 'input "x": expected float32[n], got nothing'),
        ("sartor-run P --seconds 1", 2, "requires --bench"),
    ],
)
def test_mistakes_on_the_command_line(package, arguments, status, message):
    result = run_tool(*(package if word == "P" else word for word in arguments.split()))
    assert result.returncode == status
    assert message in result.stderr


def test_the_command_compiles_a_variant_for_example_inputs(tmp_path):
    model = make_model([node("Relu", "x")], {"x": None})
    onnx.save(model, tmp_path / "model.onnx")
    np.save(tmp_path / "x.npy", normal(2, 3))
    command = ["sartor", "compile", tmp_path / "model.onnx", "-o", tmp_path / "model.sartor"]
    assert 'the rank of the input "x"' in run_tool(*command).stderr
    run_tool(*command, "-i", f"x={tmp_path}/x.npy").check_returncode()
    assert s.load_program(tmp_path / "model.sartor").run({"x": normal(4, 5)})["y"].shape == (4, 5)
