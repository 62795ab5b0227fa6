import json
import pickle
from pathlib import Path

import numpy as np
import onnx
import pytest
from array_formats import npy_bytes, npy_header, read_safetensors, safetensors_bytes, zip_bytes
from small_models import convolutional, convolutional_inputs
from support import NARROW_CPU, assert_close, make_model, node, normal, run_onnxruntime, run_tool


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
        assert_close(np.load(file)["y"], run_onnxruntime(model, inputs)[0], 1e-5, cancels=True)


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


def pb_bytes(x, name=None):
    return onnx.numpy_helper.from_array(x, name).SerializeToString()


@pytest.mark.parametrize(
    ("name", "write", "flags"),
    [
        ("a=b ü.NPY", npy_bytes, ["-i", "x="]),
        ("only.npy", npy_bytes, ["-i", ""]),
        ("a.Pb", lambda x: pb_bytes(x, "input_0"), ["--const", "x="]),
        ("a.npy", lambda x: pb_bytes(x, "x"), ["-i", ""]),
        ("a=b.NPZ", lambda x: zip_bytes({"x.npy": npy_bytes(x)}), ["--const", ""]),
        ("a", lambda x: zip_bytes({"arr_0.npy": npy_bytes(x)}), ["-i", "x="]),
        ("a.SafeTensors", lambda x: safetensors_bytes({"x": x}), ["-i", ""]),
        ("a.bin", lambda x: safetensors_bytes({"w": -2 * x, "x": x}), ["-i", "x="]),
    ],
)
def test_inputs_are_read_by_their_content(name, write, flags):
    x = normal(4, 3)
    Path(name).write_bytes(write(x))
    assert sartor("run", "abs.onnx", flags[0], flags[1] + name, "-o", "öut put").returncode == 0
    assert_close(np.load("öut put/y.npy"), abs(x))


@pytest.mark.parametrize("flag", ["-i", "--const"])
def test_an_input_with_a_default_may_be_given(flag):
    model = make_model([node("Neg", "x")], {"x": [1, 3]}, weights={"x": np.ones((1, 3), "f4")})
    onnx.save(model, "default.onnx")
    assert sartor("run", "default.onnx", "--random").stdout.endswith(": -1 -1 -1\n")
    assert sartor("run", "default.onnx", flag, "x=x.npy", "--random").stdout.endswith(": -1 2 -3\n")


def test_outputs_as_safetensors():
    nodes = [node("IsNaN", "x", "/flags/ü"), node("Size", "x", "size"), node("Neg", "x")]
    onnx.save(make_model(nodes, {"x": [1, 3]}, ["/flags/ü", "y", "size"]), "three.onnx")
    assert sartor("run", "three.onnx", "-i", "x=x.npy", "-o", "out.SAFETENSORS").returncode == 0
    arrays = read_safetensors(Path("out.SAFETENSORS"))
    assert_close(arrays["/flags/ü"], np.zeros((1, 3), bool))
    assert_close(arrays["y"], np.float32([[-1, 2, -3]]))
    assert_close(arrays["size"], np.int64(3))


def test_a_model_in_the_hugging_face_cache():
    w = normal(300, 3)
    snapshot, blobs = Path("models--a--b c/snapshots/0f/önnx"), Path("models--a--b c/blobs")
    for folder in [snapshot, blobs]:
        folder.mkdir(parents=True)
    model = make_model([node("Add", "x w")], {"x": [1, 3]}, weights={"w": w})
    onnx.save(model, snapshot / "model.onnx", save_as_external_data=True, location="model.data")
    for digest, name in enumerate(["model.onnx", "model.data"]):
        (snapshot / name).rename(blobs / str(digest))
        (snapshot / name).symlink_to(f"../../../blobs/{digest}")
    Path("latest").symlink_to(snapshot)
    for folder in [snapshot, Path("latest")]:
        assert sartor("run", folder / "model.onnx", "-i", "x=x.npy", "-o", "y.npz").returncode == 0
        assert_close(np.load("y.npz")["y"], w + np.load("x.npy"))


@pytest.mark.parametrize(
    ("content", "what"),
    [
        (b"", "an empty file"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:0f", "a Git LFS pointer"),
        (b"<!DOCTYPE html>", "an HTML page"),
        (b"\xef\xbb\xbf\r\n  <HTML>", "an HTML page"),
        (zip_bytes({"archive/data.pkl": b""}), "a PyTorch checkpoint; write the model"),
        (pickle.dumps(0x1950A86A20F9469CFC6C, 2), "a Python pickle, such as an old PyTorch"),
        (safetensors_bytes({"w": normal(2)}), "a .safetensors file"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_stands_where_a_model_was_meant(content, what):
    Path("model.onnx").write_bytes(content)
    result = sartor("run", "model.onnx", "--random")
    assert result.returncode == 1
    expected = "model.onnx: expected an ONNX, .pt2, GGUF, Core ML or TOSA model, or a saved graph"
    assert f"{expected}, got {what}" in result.stderr


def test_a_compressed_input_is_checked_before_it_is_unpacked():
    bomb = bytearray(zip_bytes({"x.npy": npy_header((10**7,)) + bytes(4 * 10**7)}))
    bomb[len(bomb) // 2 : len(bomb) // 2 + 9] = b"unpacked?"
    Path("bomb.npz").write_bytes(bomb)
    result = sartor("run", "abs.onnx", "-i", "bomb.npz")
    assert "expected float32[rows, 3], got float32[10000000]" in result.stderr


def test_long_output_names_are_cut_and_stay_apart():
    names = ["€" * 300 + "a", "€" * 300 + "b", "/" * 300]
    nodes = [node(op, "x", name) for op, name in zip(["Neg", "Abs", "Relu"], names, strict=True)]
    onnx.save(make_model(nodes, {"x": [1, 3]}, names), "long.onnx")
    assert sartor("run", "long.onnx", "-i", "x=x.npy", "-o", "out").returncode == 0
    assert {file.name: np.load(file)[0].tolist() for file in Path("out").iterdir()} == {
        "€" * 67 + "~0.npy": [-1, 2, -3],
        "€" * 67 + "~1.npy": [1, 2, 3],
        "%2F" * 67 + "~2.npy": [1, 0, 3],
    }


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


def test_bench_simulates_more_threads():
    weights = {"w": np.ones((256, 128), np.float32) / 3}
    model = make_model([node("MatMul", "x w", "y")], {"x": ["rows", 256]}, weights=weights)
    onnx.save(model, "layer.onnx")
    flags = ["--dim", "rows=400", "--seconds", 0, "--simulate-threads", "1,64", "layer.onnx"]
    flags += ["--cpu", NARROW_CPU]
    one, many = json.loads(sartor("bench", *flags, "--json").stdout)["simulation"]
    assert (one["threads"], one["barrier_us"], many["threads"], many["barrier_us"]) == (1, 0, 64, 3)
    (whole,), (split,) = one["kernels"], many["kernels"]
    assert whole["threads"] == 1
    assert whole["work_items"] < split["work_items"] >= split["threads"] > 32
    assert many["simulated_ms"] == pytest.approx(split["simulated_ms"] + many["serial_ms"])
    assert split["simulated_ms"] > many["barrier_us"] / 1e3

    printed = sartor("bench", *flags).stdout
    assert max(map(len, printed.splitlines())) <= 120
    for text in ["A simulation", "ignores memory bandwidth", "what limits 64 simulated threads"]:
        assert text in printed
    assert "1024" in sartor("bench", "layer.onnx", "--simulate-threads", "4,0").stderr
    interpreted = sartor("bench", *flags, "--device", "reference").stderr
    assert 'needs the device "cpu", got "reference"' in interpreted


def test_bench_times_the_phases_of_a_compile_and_of_a_cache_hit(monkeypatch, tmp_path):
    monkeypatch.setenv("SARTOR_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setenv("SARTOR_CACHE_MB", "10")
    flags = ["abs.onnx", "--dim", "rows=7", "--seconds", 0]
    report = json.loads(sartor("bench", *flags, "--json").stdout)
    cold = report["phases_ms"]
    compiling = {"simplify", "stitch", "generate-kernels", "llvm", "link", "pack-weights"}
    assert cold.keys() >= compiling | {"import", "specialize", "cache-key", "cache-write"}
    # Only packing runs beside other phases, and a nested phase is not counted twice.
    serial = sum(cold.values()) - cold["pack-weights"]
    assert 0 < serial <= report["load_ms"] + report["compile_ms"]
    cached = json.loads(sartor("bench", *flags, "--json").stdout)["phases_ms"]
    assert "cache-read" in cached and not (compiling | {"import"}) & cached.keys()
    lines = sartor("bench", *flags, "--no-cache").stdout.splitlines()
    printed = {line.split()[3]: float(line.split()[1]) for line in lines if line[:5] == "phase"}
    assert "llvm" in printed and list(printed.values()) == sorted(printed.values(), reverse=True)


def test_a_profile_prints_totals_and_the_costliest_kernels_at_the_sizes_of_the_run():
    # The result's length depends on data, and each layer is a kernel with a long name.
    nodes = [node("NonZero", "x", "places"), node("Cast", "places", "t0", to=1)]
    for i in range(25):
        nodes.append(node("Softmax", f"t{i}", f"t{i + 1}"))
        nodes[-1].name = f"/{'é' * 100}/layer{i}"
    onnx.save(make_model(nodes, {"x": ["rows", 3]}, ["t25"]), "deep.onnx")
    np.save("x.npy", np.float32([[1, 0, 3], [4, 5, 6], [0, 0, 9], [0, 0, 1]]))
    flags = ["deep.onnx", "-i", "x.npy", "--seconds", 0, "--profile"]
    kernels = json.loads(sartor("bench", *flags, "--json").stdout)["kernels"]
    results = [kernel["result"] for kernel in kernels if kernel["method"] == "softmax"]
    assert results == ["float32[2, 7]"] * 25

    printed = sartor("bench", *flags).stdout
    assert max(map(len, printed.splitlines())) <= 120
    kinds, costliest = [table.splitlines()[1:] for table in printed.split("\n\n")[:2]]
    assert sum(line.endswith("  softmax, 25 kernels") for line in kinds) == 1
    assert costliest.pop().endswith(f"  {len(kernels) - 20} more, which --json lists")
    assert any("softmax float32[2, 7]: node" in line and "(Softmax)" in line for line in costliest)
    for table in kinds, costliest:
        times = [float(line.split()[0]) for line in table]
        assert times == sorted(times, reverse=True)


@pytest.mark.parametrize("command", ["run", "bench"])
@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("absent.onnx", "absent.onnx: expected a readable file, got: No such file"),
        (".", "got a folder with none of these"),
        ("cut.onnx", "cut.onnx: the file is cut short or is no ONNX model: expected"),
        ("x.npy", "or a saved graph, got a .npy array"),
        (
            "odd.onnx",
            '"d" (Odd): expected a supported op, got one that is not supported at opset 20',
        ),
        ("abs.onnx -i z=x.npy", 'unknown input "z": expected "x"'),
        ("abs.onnx -i x=double.npy", 'input "x": expected float32[rows, 3], got float64[1, 3]'),
        ("abs.onnx -i x=wide.npy", 'input "x": expected float32[rows, 3], got float32[1, 4]'),
        ("abs.onnx -i x=cut.npy", "cut.npy: expected 12 bytes for float32[1, 3], got 8"),
        ("abs.onnx -i abs.onnx", "abs.onnx: expected a .npy, .npz, .safetensors or .pb file"),
        ("add.onnx -i x.npy", "expected NAME=FILE for a file that does not name its array"),
        ("abs.onnx -i x=x.npy -i x=x.npy", 'expected each input once, got "x" again'),
        ("abs.onnx --dim size=1", 'unknown symbol "size": expected one of [rows]'),
        ("add.onnx --dim batch=1", 'unknown symbol "batch": expected none, since the inputs have'),
    ],
)
def test_failures_exit_with_1(command, arguments, message, tmp_path):
    onnx.save(make_model([node("Odd", "x", name="d")], {"x": [3, 3]}), "odd.onnx")
    onnx.save(make_model([node("Add", "x z")], {"x": [1, 3], "z": [1, 3]}), "add.onnx")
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


def test_lists_defaults_and_unranked_inputs(tmp_path):
    nodes = [node("Mul", "x scale", "scaled"), node("SequenceInsert", "parts scaled")]
    model = make_model(nodes, {"x": None, "scale": []}, weights={"scale": np.float32(2)})
    model.graph.input.append(onnx.helper.make_tensor_sequence_value_info("parts", 1, None))
    path = tmp_path / "model.onnx"
    path.write_bytes(model.SerializeToString())
    x = np.ones(2, np.float32)
    np.savez(tmp_path / "in.npz", **{"x": x, "parts.0": x[:1], "scale": np.float32(3)})
    run_tool("sartor", "run", path, "-i", tmp_path / "in.npz", "-o", tmp_path / "out.npz")
    np.testing.assert_equal(dict(np.load(tmp_path / "out.npz")), {"y.0": x[:1], "y.1": x * 3})
    assert "which has no rank to make up" in run_tool("sartor", "run", path, "--random").stderr
