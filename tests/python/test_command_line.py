import json

import numpy as np
import onnx
import pytest
from small_models import convolutional, convolutional_inputs
from support import assert_close, make_model, node, normal, run_onnxruntime, run_tool


def sartor(*arguments):
    return run_tool("sartor", *arguments)


@pytest.fixture(autouse=True)
def in_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    onnx.save(make_model([node("Neg", "x", "n"), node("Abs", "n")], {"x": ["rows", 3]}), "abs.onnx")
    np.save("x.npy", np.float32([[1, -2, 3]]))


def test_run_and_the_cpp_example_agree_with_onnxruntime():
    model, inputs = convolutional(), convolutional_inputs(2, 20, 20)
    onnx.save(model, "net.onnx")
    np.savez_compressed("in.npz", **inputs)
    assert sartor("run", "net.onnx", "-i", "in.npz", "-o", "command.npz").returncode == 0
    assert run_tool("example_run_model", "net.onnx", "in.npz", "library.npz").returncode == 0
    for file in ["command.npz", "library.npz"]:
        assert_close(np.load(file)["y"], run_onnxruntime(model, inputs)[0], 1e-5)


def test_the_cpp_builder_example():
    printed = run_tool("example_build_graph").stdout.split()
    np.testing.assert_allclose(np.float32(printed), [0.924142, 0.0758582, 0.5, 0.5], rtol=1e-5)


def test_run_prints_its_outputs():
    assert sartor("run", "-i", "x=x.npy", "abs.onnx").stdout == '"y" float32[1, 3]: 1 2 3\n'
    report = json.loads(
        sartor("run", "abs.onnx", "--const", "x=x.npy", "--fetch", "n", "--json").stdout
    )
    assert [(o["name"], o["first_elements"]) for o in report["outputs"]] == [
        ("y", [1, 2, 3]),
        ("n", [-1, 2, -3]),
    ]


@pytest.mark.parametrize("form", [np.asfortranarray, lambda x: x.astype(">f4")])
def test_npy_files_in_any_order(form):
    x = normal(4, 3)
    np.save("a=b ü.npy", form(x))
    assert sartor("run", "abs.onnx", "-i", "x=a=b ü.npy", "-o", "out").returncode == 0
    assert_close(np.load("out/y.npy"), abs(x))


def test_output_names_stay_inside_the_folder(tmp_path):
    onnx.save(make_model([node("Relu", "x", "../up")], {"x": []}, ["../up"]), "names.onnx")
    assert sartor("run", "names.onnx", "--random", "-o", "out").returncode == 0
    assert [file.name for file in (tmp_path / "out").iterdir()] == ["%2E.%2Fup.npy"]


def test_bench_reports_its_times():
    flags = ["--dim", "rows=7", "--threads", 2, "--seconds", 0, "--profile"]
    report = json.loads(sartor("bench", "abs.onnx", *flags, "--json").stdout)
    assert (report["inputs"], report["threads"]) == ({"x": "float32[7, 3]"}, 2)
    assert 0 < report["min_ms"] <= report["median_ms"] <= report["p90_ms"]
    assert ["(Neg)" in k["kernel"] and "(Abs)" in k["kernel"] for k in report["kernels"]] == [True]
    assert "median of 5" in sartor("bench", "abs.onnx", *flags).stdout


@pytest.mark.parametrize("command", ["run", "bench"])
@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("absent.onnx", "absent.onnx: expected a readable file, got: No such file"),
        (".", "expected a file, got a folder"),
        ("cut.onnx", "cut.onnx: the file is cut short or is no ONNX model: expected"),
        ("x.npy", "expected an ONNX model, got a .npy array"),
        (
            "det.onnx",
            '"d" (Det): expected a supported op, got one that is not supported at opset 20',
        ),
        ("abs.onnx -i z=x.npy", 'unknown input "z": expected "x"'),
        ("abs.onnx -i x=double.npy", 'input "x": expected float32[rows, 3], got float64[1, 3]'),
        ("abs.onnx -i x=wide.npy", 'input "x": expected float32[rows, 3], got float32[1, 4]'),
        ("abs.onnx -i x=cut.npy", "cut.npy: expected 12 bytes for float32[1, 3], got 8"),
        ("abs.onnx -i abs.onnx", "abs.onnx: expected a .npz file"),
        ("abs.onnx -i x=x.npy -i x=x.npy", 'expected each input once, got "x" again'),
        ("abs.onnx --dim size=1", 'unknown symbol "size": expected one of [rows]'),
    ],
)
def test_failures_exit_with_1(command, arguments, message, tmp_path):
    onnx.save(make_model([node("Det", "x", name="d")], {"x": [3, 3]}), "det.onnx")
    (tmp_path / "cut.onnx").write_bytes((tmp_path / "abs.onnx").read_bytes()[:30])
    (tmp_path / "cut.npy").write_bytes((tmp_path / "x.npy").read_bytes()[:-4])
    np.save("double.npy", np.ones((1, 3)))
    np.save("wide.npy", normal(1, 4))
    result = sartor(command, *arguments.split())
    assert (result.returncode, result.stdout) == (1, "")
    assert message in result.stderr


def test_a_missing_input_and_an_unwritable_output_exit_with_1():
    assert "got nothing" in sartor("run", "abs.onnx").stderr
    result = sartor("run", "abs.onnx", "--random", "-o", "absent/out.npz")
    assert result.returncode == 1
    assert "absent/out.npz: cannot write" in result.stderr


@pytest.mark.parametrize(
    "arguments",
    ["", "run", "walk abs.onnx", "run abs.onnx --dim rows", "run abs.onnx --optimize 3"],
)
def test_usage_errors_exit_with_2(arguments):
    assert sartor(*arguments.split()).returncode == 2
