"""The readers of array files, through constants that a file backs."""

import pickle
import struct
import zipfile
from pathlib import Path

import numpy as np
import pytest
from array_formats import npy_bytes, npy_header, safetensors_bytes, with_header, zip_bytes
from onnx import TensorProto, helper, numpy_helper
from support import assert_close, normal

import sartor

X = normal(4, 3, 2)
FLAGS = np.uint8([0, 1, 2, 255]).view(bool)
FORMATS = {
    "npy": npy_bytes,
    "stored npz": lambda x: zip_bytes({"x.npy": npy_bytes(x)}, zipfile.ZIP_STORED),
    "deflated npz": lambda x: zip_bytes({"x.npy": npy_bytes(x), "other.npy": npy_bytes(X)}),
    "safetensors": lambda x: safetensors_bytes({"odd": np.uint8([7]), "x": x}),
    "pb": lambda x: numpy_helper.from_array(x).SerializeToString(),
}


@pytest.fixture
def read(tmp_path):
    def read(content):
        path = tmp_path / "any name ü"
        path.write_bytes(content)
        graph = sartor.Graph()
        graph.output("y", graph.load_constant(path, "x"))
        return sartor.compile(graph).run({})["y"]

    return read


@pytest.mark.parametrize("write", FORMATS.values(), ids=FORMATS)
def test_each_format(read, write):
    for x in [X, normal(300, 100), np.array(2.5), normal(0, 3), np.int16([-3, 9]), X.astype("f2")]:
        assert_close(read(write(x)), x, 0)
    assert read(write(FLAGS)).view(np.uint8).tolist() == [0, 1, 1, 1]


@pytest.mark.parametrize("version", [(1, 0), (2, 0), (3, 0)])
def test_npy_in_any_order_and_version(read, version):
    for x in [np.asfortranarray(X), X.astype(">f4"), np.asfortranarray(X.astype(">f4"))]:
        assert_close(read(npy_bytes(x, version)), X, 0)


def test_a_pb_file_may_list_its_elements(read):
    tensor = helper.make_tensor("other", TensorProto.INT64, [2], [5, -(2**40)])
    assert read(tensor.SerializeToString()).tolist() == [5, -(2**40)]


@pytest.mark.parametrize("name", ["w.npy", "w.safetensors"])
def test_a_constant_maps_a_large_file(tmp_path, name):
    w = np.arange(2**20).astype(np.uint8)
    path = tmp_path / name
    path.write_bytes(npy_bytes(w) if name == "w.npy" else safetensors_bytes({"w": w}))
    graph = sartor.Graph()
    graph.output("y", graph.input("x", [], "uint8") + graph.load_constant(path))
    assert str(path) in Path("/proc/self/maps").read_text()
    assert_close(sartor.compile(graph).run({"x": np.uint8(1)})["y"], w + 1)


def described(data=bytes(8), **changes):
    entry = {"dtype": "F32", "shape": [2], "data_offsets": [0, 8]}
    return with_header({"x": entry | changes}, data)


def stating(content, size=None, packed=None):
    """The zip file with other sizes for its first entry."""
    edited = bytearray(content)
    for start in [18, content.index(b"PK\x01\x02") + 20]:
        for offset, value in [(0, packed), (4, size)]:
            if value is not None:
                struct.pack_into("<I", edited, start + offset, value)
    return bytes(edited)


NPY = npy_bytes(X)
NPZ = zip_bytes({"x.npy": NPY}, zipfile.ZIP_STORED)
ENTRY = {"dtype": "U8", "shape": [8], "data_offsets": [0, 8]}
BAD_FILES = [
    (b"", "got an empty file"),
    (b"version https://git-lfs.github.com/spec/v1\n", "got a Git LFS pointer"),
    (b"1, 2, 3\n", ".pb file of arrays, got a file of another kind"),
    (pickle.dumps(X), "got a Python pickle"),
    (NPY[:-1], "expected 96 bytes for float32[4, 3, 2], got 95"),
    (NPY[:20], "expected a .npy header of 118 bytes, got 10"),
    (NPY[:6] + b"\x04" + NPY[7:], "the .npy version must be from 1 to 3, got 4"),
    (NPY[:6] + b"\x02\x00\xff\xff\xff\xff", "65535 bytes at most, got 4294967295"),
    (NPY.replace(b"False", b"Maybe"), "fortran_order must be True or False"),
    (npy_header((2**40,)), "expected 4398046511104 bytes"),
    (npy_header((2**40, 2**40)), "exceeds 64 bits"),
    (npy_header((-1,)), "sizes must not be negative, got [-1]"),
    (npy_header((1,) * 65) + bytes(4), "the rank may be 64 at most, got 65"),
    (npy_header((), "|O"), '''got NumPy's "O"'''),
    (NPZ[:-30], "expected a .npz file, got: "),
    (NPZ.replace(NPY[-4:], b"1234"), "CRC error"),
    (zip_bytes({"archive/data.pkl": b""}), "only .npy files, got a PyTorch checkpoint"),
    (zip_bytes({"a.npy": NPY, "b.npy": NPY}), 'just one array, or one named "x", got neither'),
    (zip_bytes({"x.npy": NPY + bytes(10**7)}), "96 bytes for float32[4, 3, 2], got 10000096"),
    (zip_bytes({"x.npy": NPY}, zipfile.ZIP_BZIP2), "stored or deflated entry, got zip's method 12"),
    (stating(zip_bytes({"x.npy": NPY}), size=2**31), "bytes can unpack to, got 2147483648"),
    (stating(NPZ, packed=10**6), "expected entries that fit the file's"),
    (struct.pack("<Q", 2**31) + b"{}", "33554432 bytes at most, got 2147483648"),
    (described()[:20], "expected a .safetensors header of"),
    (with_header(b'{"x": '), "expected a JSON object as the .safetensors header"),
    (with_header(b'{"x":' + b"[" * 10**6), "may nest 8 deep, got more"),
    (with_header({"x": 1}), '"x": expected dtype as a JSON string, got none'),
    (described(dtype="F4"), 'got "F4"'),
    (described(shape=2), "expected shape as a JSON array, got number"),
    (described(shape=[-2]), "shape must hold whole numbers from 0, got -2"),
    (described(shape=[2**62]), "exceeds 64 bits"),
    (described(data_offsets=[8]), "data_offsets must have 2 entries, got 1"),
    (described(bytes(7)), "expected 8 bytes for float32[2], got 7"),
    (described(bytes(9)), "expected 8 bytes of elements, got 9"),
    (with_header({"x": ENTRY, "y": ENTRY}, bytes(8)), "offsets [8, 16] for uint8[8], got [0, 8]"),
    (TensorProto(data_type=1, dims=[2**40]).SerializeToString(), "1099511627776 elements"),
]


@pytest.mark.parametrize(("content", "message"), BAD_FILES, ids=[m for _, m in BAD_FILES])
def test_bad_files(read, content, message):
    with pytest.raises(sartor.Error) as caught:
        read(content)
    assert "any name ü: " in str(caught.value)
    assert message in str(caught.value)


def test_very_many_arrays(read):
    arrays = {f"{i:06}": np.uint8([1]) for i in range(30_000)}
    assert_close(read(safetensors_bytes(arrays | {"x": X})), X, 0)
