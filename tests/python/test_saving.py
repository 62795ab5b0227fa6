"""What every save does with the file that it replaces: its rights, its links, and streams."""

import io
import os
import stat
import struct
import subprocess
import sys

import numpy as np
import pytest
from support import BIN, assert_close, normal, run_tool

import sartor

W = normal(100)


def graph_with(variable=False):
    graph = sartor.Graph()
    w = graph.variable("w", W) if variable else graph.constant(W)
    graph.output("y", graph.input("x", [100]) + w)
    return graph


@pytest.fixture(scope="module")
def package(tmp_path_factory):
    path = tmp_path_factory.mktemp("package") / "model.sartor"
    sartor.compile(graph_with(variable=True)).save(path)
    return path


def export(to, inside_folder=False):
    return lambda _, path: sartor.export_graph(
        graph_with(), to, path.parent if inside_folder else path
    )


def write_outputs(package, path):
    assert run_tool("sartor-run", package, "--random", "-o", path).returncode == 0


SAVES = {
    "a.sartor": lambda package, path: sartor.load_program(package).save(path),
    "a.checkpoint": lambda package, path: sartor.save_checkpoint(
        sartor.load_program(package), path
    ),
    "a.onnx": export("onnx"),
    "a.mlir": export("mlir"),
    "a.tosa": export("tosa"),
    "a.spv": export("spirv-graph"),
    "constants.safetensors": export("cpp", inside_folder=True),
    "region_0.tosa": lambda _, path: sartor.partition_graph(graph_with()).save(path.parent),
    "a.npz": write_outputs,
    "a.safetensors": write_outputs,
    "y.npy": lambda package, path: write_outputs(package, path.parent),
}


def mode_of(path):
    return stat.S_IMODE(path.stat().st_mode)


@pytest.fixture(autouse=True)
def usual_umask():
    earlier = os.umask(0o022)
    yield
    os.umask(earlier)


@pytest.mark.parametrize("name", SAVES)
def test_a_save_keeps_the_mode_and_the_link(name, package, tmp_path):
    path, target = tmp_path / "out" / name, tmp_path / "store/blob"
    path.parent.mkdir()
    target.parent.mkdir()
    (tmp_path / "second link").symlink_to("store/blob")
    path.symlink_to("../second link")
    SAVES[name](package, path)  # The link dangles.
    assert mode_of(target) == 0o644
    for mode in 0o600, 0o666:
        target.chmod(mode)
        inode = target.stat().st_ino
        SAVES[name](package, path)
        assert path.is_symlink() and target.stat().st_ino != inode
        assert mode_of(target) == mode
    assert list(target.parent.iterdir()) == [target]


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a file away")
def test_a_save_keeps_the_owner_and_the_group(package, tmp_path):
    path = tmp_path / "a.sartor"
    path.touch(0o640)
    os.chown(path, 1234, 5678)
    sartor.load_program(package).save(path)
    assert (path.stat().st_uid, path.stat().st_gid, mode_of(path)) == (1234, 5678, 0o640)


def test_a_save_keeps_the_access_control_list(package, tmp_path):
    """The mode's group bits are then the list's mask, and must not become the group's rights."""
    path, name, anyone = tmp_path / "a.sartor", "system.posix_acl_access", 2**32 - 1
    entries = [(1, 6, anyone), (2, 4, 1234), (4, 0, anyone), (16, 4, anyone), (32, 0, anyone)]
    acl = struct.pack("<I", 2) + b"".join(struct.pack("<HHI", *entry) for entry in entries)
    path.touch()
    try:
        os.setxattr(path, name, acl)
    except OSError:
        pytest.skip("the file system has no access control lists")
    sartor.load_program(package).save(path)
    assert os.getxattr(path, name) == acl


def test_a_half_written_file_is_private(package, tmp_path):
    """The limit on a file's size kills the writer, which leaves its draft behind."""
    script = (
        "import resource, signal, sys, sartor\n"
        "program = sartor.load_program(sys.argv[1])\n"
        "signal.signal(signal.SIGXFSZ, signal.SIG_DFL)\n"
        "resource.setrlimit(resource.RLIMIT_CORE, (0, 0))\n"
        "resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))\n"
        "program.save(sys.argv[2])"
    )
    (tmp_path / "a.sartor").touch(0o600)
    subprocess.run([sys.executable, "-c", script, package, tmp_path / "a.sartor"])
    assert [mode_of(file) for file in tmp_path.iterdir()] == [0o600, 0o600]


def test_what_cannot_be_replaced(package, tmp_path):
    program = sartor.load_program(package)
    (tmp_path / "loop").symlink_to("loop")
    with pytest.raises(sartor.Error, match="loop: cannot write the file: Too many levels"):
        program.save(tmp_path / "loop")
    with pytest.raises(sartor.Error, match="expected a file to replace, got a folder"):
        program.save(tmp_path)
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(sartor.Error, match="whose weights go beside it, got the stream"):
        sartor.export_graph(graph_with(), "mlir", tmp_path / "pipe")


def test_a_fifo_is_written_into(package, tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with subprocess.Popen(["cat", tmp_path / "pipe"], stdout=subprocess.PIPE) as reader:
        sartor.load_program(package).save(tmp_path / "pipe")
        assert reader.stdout.read() == package.read_bytes()
    assert (tmp_path / "pipe").is_fifo()


def test_the_standard_output_holds_the_file_and_no_report(package, tmp_path):
    np.save(tmp_path / "x.npy", W)
    command = [BIN / "sartor-run", package, "-i", tmp_path / "x.npy", "-o", "/dev/stdout"]
    piped = subprocess.run(command, capture_output=True, check=True)
    assert_close(np.load(io.BytesIO(piped.stdout))["y"], W + W)
    assert piped.stderr.startswith(b'"y" float32[100]')

    sartor.export_graph(graph_with(), "onnx", tmp_path / "a.onnx")
    with (tmp_path / "log").open("wb", buffering=0) as log:
        log.write(b"earlier")
        command = [BIN / "sartor", "compile", tmp_path / "a.onnx", "-o", "/dev/stdout"]
        subprocess.run(command, stdout=log, check=True)
    written = (tmp_path / "log").read_bytes()
    assert written.startswith(b"earlier")
    assert_close(sartor.load_program(written[7:]).run({"x": W})["y"], W + W)
