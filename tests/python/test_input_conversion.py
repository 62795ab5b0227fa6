"""Inputs that are not NumPy arrays: Python numbers, DLPack tensors, images, and made-up ones."""

import ctypes
import io
import json
import re

import ml_dtypes
import numpy as np
import onnx
import pytest
from PIL import Image, ImageOps
from support import assert_close, integers, make_model, node, normal, run_tool

import sartor


def test_arrays_are_taken_however_they_lie_in_memory():
    x = np.arange(24, dtype=np.int64).reshape(4, 6)
    unaligned = np.frombuffer(b"." + x.tobytes(), np.int64, offset=1).reshape(4, 6)
    graph = sartor.Graph()
    names = [f"x{i}" for i in range(40)]
    for i, name in enumerate(names):
        graph.output(f"y{i}", graph.input(name, [4, 6], "int64") + i)
    program = sartor.compile(graph)
    for given in x, x.astype(np.longlong), x.astype(">i8"), np.asfortranarray(x), unaligned:
        outputs = program.run({name: given if name == "x7" else -x for name in names[::-1]})
        assert list(outputs) == list(graph.outputs)
        for i, y in enumerate(outputs.values()):
            assert y.dtype == np.int64 and y.flags.writeable and y.ctypes.data % 64 == 0
            assert (y == (x if i == 7 else -x) + i).all()


def echo(shape, dtype):
    graph = sartor.Graph()
    graph.output("y", sartor.identity(graph.input("x", shape, dtype)))
    program = sartor.compile(graph, device="reference")
    return lambda x: program.run({"x": x})["y"]


@pytest.mark.parametrize(
    ("dtype", "numbers"),
    [
        ("float32", [1e-3, 3, True, -0.0, 1e-45, float("inf"), float("nan"), 2**100]),
        ("float64", [0.1, 2**53]),
        ("float16", [65504, 0.1]),
        ("bfloat16", [1e-3, 7]),
        ("float8_e4m3fn", [448, 0.3]),
        ("complex64", [1 + 2j, 0.1, 3]),
        ("int8", [-128, 127]),
        ("int4", [-8, 7]),
        ("uint64", [0, 2**64 - 1]),
        ("bool", [True, 0]),
    ],
)
def test_a_python_number_takes_the_inputs_type(dtype, numbers):
    run = echo([], dtype)
    for number in numbers:
        assert run(number).tobytes() == np.array(number, dtype).tobytes()


@pytest.mark.parametrize(
    ("dtype", "number", "message"),
    [
        ("int64", 2.0, "expected int64[], got the float 2.0"),
        ("bool", 0.5, "got the float 0.5"),
        ("bool", 2, "not from 0 to 1"),
        ("int8", 128, "got the int 128, which is not from -128 to 127"),
        ("uint4", -1, "not from 0 to 15"),
        ("int48", 2**47, "not from -140737488355328"),
        ("int64", 2**63, "not from -9223372036854775808"),
        ("float32", 1j, "got the complex 1j"),
        ("float32", 1e39, "outside the range of float32"),
        ("float64", 10**400, "outside the range of float64"),
        ("float16", 1e-8, "outside the range of float16"),
        ("float4_e2m1fn", 100, "outside the range"),
        ("float8_e4m3fn", float("inf"), "outside the range"),
        ("float32", np.float64(1), "expected float32[], got float64[]"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_number_that_would_lose_its_value_is_refused(dtype, number, message):
    with pytest.raises(sartor.Error, match=re.escape(message)):
        echo([], dtype)(number)


def test_numbers_serve_single_elements_constants_and_variables():
    assert_close(echo([1, 1], "float32")(0.5), np.float32([[0.5]]))
    with pytest.raises(sartor.Error, match=re.escape("expected float32[3], got float32[]")):
        echo([3], "float32")(0.5)
    graph = sartor.Graph()
    graph.output("y", graph.input("lr", []) * graph.variable("scale", 1.0))
    program = sartor.compile(graph, constants={"lr": 0.25})
    program.set_variable("scale", 3)
    assert_close(program.run({})["y"], np.float32(0.75))


class DlpackTensor:
    """Exports an array under another DLPack type code, as NumPy itself cannot."""

    def __init__(self, array, code):
        self.codes, self.code = array.view(f"u{array.itemsize}"), code

    def __dlpack__(self, **_):
        capsule = self.codes.__dlpack__()
        pointer_of = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
        tensor = pointer_of(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, b"dltensor")
        # A DLTensor starts with its data, its device and its rank, and then has its type's code.
        ctypes.c_uint8.from_address(tensor + 20).value = self.code
        return capsule

    def __dlpack_device__(self):
        return self.codes.__dlpack_device__()


@pytest.mark.parametrize(
    ("dtype", "code"),
    {
        "bfloat16": 4,
        "float8_e4m3fn": 10,
        "float8_e4m3fnuz": 11,
        "float8_e5m2": 12,
        "float8_e5m2fnuz": 13,
        "float8_e8m0fnu": 14,
    }.items(),
)
def test_dlpack_tensors_of_the_floats_that_numpy_lacks(dtype, code):
    x = abs(normal(3, 8)).astype(getattr(ml_dtypes, dtype))
    for view in x, x.T[::2], x[1, 1:2].reshape(()):
        y = echo(view.shape, dtype)(DlpackTensor(view, code))
        assert (y.dtype, y.tobytes()) == (x.dtype, view.tobytes())
    with pytest.raises(sartor.Error, match="got DlpackTensor"):
        echo(x.shape, dtype)(DlpackTensor(x, 3))


class LazyTensor:
    """As in PyTorch, a negation and a conjugation are flags that DLPack leaves out."""

    def __init__(self, stored, negative, conjugate):
        self.stored, self.negative, self.conjugate = stored, negative, conjugate
        self.dtype = stored.dtype

    def detach(self):
        return self

    def resolve_neg(self):
        return LazyTensor(-self.stored if self.negative else self.stored, False, self.conjugate)

    def resolve_conj(self):
        return LazyTensor(
            self.stored.conj() if self.conjugate else self.stored, self.negative, False
        )

    def __dlpack__(self, **options):
        return self.stored.__dlpack__(**options)


def test_a_tensors_negative_and_conjugate_bits():
    run, x = echo([2], "complex64"), np.complex64([1 + 2j, 3 - 4j])
    assert run(LazyTensor(x, True, False)).tolist() == (-x).tolist()
    assert run(LazyTensor(x, False, True)).tolist() == x.conj().tolist()


PICTURE = Image.fromarray(integers("uint8", 24, 40, 3))
DEEP_GRAY = integers("uint16", 24, 40)


@pytest.fixture(scope="module")
def image_package(tmp_path_factory):
    """It gives back an RGB image of any size, as [height, width, 3]."""
    graph = sartor.Graph()
    x = graph.input("x", [1, 3, "height", "width"])
    graph.describe("x", sartor.PortDetails(image="RGB"))
    graph.output("y", sartor.transpose(x[0], [1, 2, 0]))
    path = tmp_path_factory.mktemp("images") / "model.sartor"
    sartor.compile(graph).save(path)
    return path


@pytest.fixture
def run_file(image_package, tmp_path):
    def run(content):
        (tmp_path / "image").write_bytes(content)
        output = tmp_path / "y.npz"
        result = run_tool("sartor", "run", image_package, "-i", tmp_path / "image", "-o", output)
        return np.load(output)["y"] if result.returncode == 0 else None, result.stderr

    return run


def encoded(image, format_name, **options):
    image.save(file := io.BytesIO(), format_name, **options)
    return file.getvalue()


def as_rgb(image):
    return np.float32(image.convert("RGB"))


@pytest.mark.parametrize("mode", ["P", "PA", "CMYK", "YCbCr", "HSV", "RGBX", "LA", "L", "1"])
def test_each_mode_of_a_pil_image(mode, image_package):
    image = PICTURE.convert(mode)
    assert_close(sartor.load_program(image_package).run({"x": image})["y"], as_rgb(image), 0)


def test_an_image_for_a_plain_input():
    image = PICTURE.convert("YCbCr")
    assert_close(echo([24, 40, 3], "uint8")(image), np.asarray(image.convert("RGB")))
    assert_close(echo([24, 40], "uint16")(Image.fromarray(DEEP_GRAY)), DEEP_GRAY)
    mask = echo([24, 40], "bool")(Image.fromarray(DEEP_GRAY > 9999))
    assert mask.tobytes() == (DEEP_GRAY > 9999).tobytes()


def test_sixteen_bits_become_eight(image_package, run_file):
    image, expected = Image.fromarray(DEEP_GRAY), np.float32(np.dstack([DEEP_GRAY >> 8] * 3))
    assert_close(sartor.load_program(image_package).run({"x": image})["y"], expected, 0)
    assert_close(run_file(encoded(image, "PNG"))[0], expected, 0)


@pytest.mark.parametrize(
    ("format_name", "mode"), [("JPEG", "CMYK"), ("PNG", "LA"), ("PNG", "1"), ("PNG", "P")]
)
def test_each_mode_of_an_image_file(format_name, mode, run_file):
    source = Image.frombytes("CMYK", (40, 24), integers("uint8", 24, 40, 4).tobytes())
    content = encoded(source if mode == "CMYK" else PICTURE.convert(mode), format_name)
    np.testing.assert_allclose(
        run_file(content)[0], as_rgb(Image.open(io.BytesIO(content))), atol=1
    )


@pytest.mark.parametrize(
    ("format_name", "byte_order"), [("JPEG", "<"), ("JPEG", ">"), ("PNG", ">")]
)
def test_exif_orientation(format_name, byte_order, image_package, run_file):
    program = sartor.load_program(image_package)
    for orientation in range(1, 10):
        exif = Image.Exif()
        exif.endian, exif[0x010F], exif[0x0112] = byte_order, "a camera", orientation
        content = encoded(PICTURE, format_name, exif=exif.tobytes())
        image = Image.open(io.BytesIO(content))
        expected = as_rgb(ImageOps.exif_transpose(image))
        assert expected.shape[0] == (40 if 5 <= orientation <= 8 else 24)
        assert_close(program.run({"x": image})["y"], expected, 0)
        assert_close(run_file(content)[0], expected, 0)


def test_a_jpeg_with_a_warning_is_read(run_file):
    content = encoded(PICTURE, "JPEG")
    expected = as_rgb(Image.open(io.BytesIO(content)))
    with_junk = content.replace(b"\xff\xdb", b"junk\xff\xdb", 1)
    for flawed, warning in [
        (with_junk, "4 extraneous bytes"),
        (content[:-2] + b"junk" * 9 + content[-2:], "extraneous bytes"),
        (content.replace(b"JFIF\0\1", b"JFIF\0\7"), "unknown JFIF revision"),
        (content[:-2], ""),
        (content + b"trailer", ""),
    ]:
        pixels, messages = run_file(flawed)
        assert warning in messages
        assert_close(pixels, expected, 0)
    without_tables = with_junk.replace(b"\xff\xdb", b"\xff\xe9")
    for broken, error in [(content[:-99], "cut short"), (without_tables, "Quantization table")]:
        pixels, messages = run_file(broken)
        assert pixels is None and error in messages


@pytest.fixture
def decoder(tmp_path):
    """The mask comes first, so its size cannot rely on those of the inputs before it."""
    shapes = {"mask": ["past + seq"], "cache": ["past"], "ids": ["seq"], "half": ["(past+1)//2"]}
    nodes = [node("Neg", name, f"{name}_out") for name in shapes]
    onnx.save(make_model(nodes, shapes, [f"{name}_out" for name in shapes]), tmp_path / "a.onnx")
    return tmp_path / "a.onnx"


def made_up_sizes(*command):
    result = run_tool(*command, "--random", "--json")
    assert result.returncode == 0, result.stderr
    return [output["shape"][0] for output in json.loads(result.stdout)["outputs"]]


DIMS = ["--dim", "past=100", "--dim", "seq=2"]


def test_a_size_that_is_named_like_an_expression(decoder, tmp_path):
    for name, size in {"ids": 7, "mask": 30}.items():
        np.save(tmp_path / name, normal(size))
    ids, mask = f"ids={tmp_path}/ids.npy", f"mask={tmp_path}/mask.npy"
    for flags, sizes in [
        (DIMS, [102, 100, 2, 50]),
        ([], [2, 1, 1, 1]),
        (["--dim", "past=100", "-i", ids], [107, 100, 7, 50]),
        (["--dim", "past=100", "--const", ids], [107, 100, 7, 50]),
        (["-i", mask, "-i", ids], [30, 23, 7, 12]),
        ([*DIMS, "--dim", "past + seq=5"], [5, 100, 2, 50]),
        ([*DIMS, "-i", mask], [30, 100, 2, 50]),
    ]:
        assert made_up_sizes("sartor", "run", decoder, *flags) == sizes
    bench = run_tool("sartor", "bench", decoder, *DIMS, "--seconds", 0, "--json")
    assert json.loads(bench.stdout)["inputs"]["mask"] == "float32[102]"
    inspect = run_tool("sartor", "inspect", decoder, *DIMS, "--json")
    assert json.loads(inspect.stdout)["sizes"]["past + seq"] == 102


@pytest.mark.parametrize("pinned", [0, 2, 4])
def test_such_a_size_in_a_package(pinned, decoder, tmp_path):
    package = tmp_path / "a.sartor"
    assert run_tool("sartor", "compile", decoder, *DIMS[:pinned], "-o", package).returncode == 0
    flags = DIMS if pinned < 4 else []
    assert made_up_sizes("sartor-run", package, *flags) == [102, 100, 2, 50]
