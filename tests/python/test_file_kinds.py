"""Each reader says what a wrong file really is, and what to do with it."""

import bz2
import gzip
import io
import lzma
import tarfile

import numpy as np
import onnx
import onnxruntime
import pytest
from array_formats import npy_bytes, zip_bytes
from PIL import Image
from support import make_model, node, normal, run_tool

import sartor

MODEL = make_model([node("Add", "x w")], {"x": [4]}, weights={"w": normal(4)})
BYTES = MODEL.SerializeToString()
LFS_POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:0f\nsize 16\n"


def as_text(format_name):
    return onnx.serialization.registry.get(format_name).serialize_proto(MODEL)


def image(format_name):
    Image.new("RGB", (4, 4)).save(file := io.BytesIO(), format_name)
    return file.getvalue()


def tar(format_number):
    with tarfile.open(fileobj=(file := io.BytesIO()), mode="w", format=format_number) as archive:
        archive.addfile(tarfile.TarInfo("model.onnx"))
    return file.getvalue()


FILES = [
    (gzip.compress(BYTES), "a gzip file; unpack it with `gunzip`"),
    (bz2.compress(BYTES), "a bzip2 file; unpack"),
    (lzma.compress(BYTES), "an xz file; unpack"),
    (b"\x28\xb5\x2f\xfd\x24\x00", "a Zstandard file; unpack"),
    (tar(tarfile.GNU_FORMAT), "a tar archive; unpack"),
    (tar(tarfile.PAX_FORMAT), "a tar archive; unpack it"),
    (as_text("textproto"), "text protobuf; if it is an ONNX model, read it with onnx.load"),
    (as_text("json"), "an ONNX model as JSON; read it"),
    (as_text("onnxtxt"), "an ONNX model in its text syntax; read it"),
    (b'{"model_type": "gpt2"}', "a JSON file"),
    (b'<?xml version="1.0"?>\n<net name="a">', "an OpenVINO model; export"),
    (b"Entry not found\n", 'a file of another kind: text that starts with "Entry not found"'),
    (LFS_POINTER, "a Git LFS pointer; `git lfs pull`"),
    (b"\x08\0\0\0TFL3" + bytes(20), "a TensorFlow Lite (.tflite) model; convert"),
    (b"\x89HDF\r\n\x1a\n\0", "an HDF5 file, such as a Keras .h5 model; convert"),
    (b"\x0a\x10\x0a\x01x\x12\x0bPlaceholder", "a TensorFlow graph; convert"),
    *(
        (image(name), f"a {name} image; convert it to PNG")
        for name in ["WebP", "GIF", "BMP", "TIFF"]
    ),
    (zip_bytes({"a/data.pkl": b"", "a/constants.pkl": b""}), "a TorchScript archive; write"),
    (zip_bytes({"README": b"", "a.onnx": BYTES}), 'a zip archive that holds "a.onnx"; unpack'),
    (zip_bytes({"notes.txt": b""}), 'a zip archive that holds "notes.txt"; unpack'),
]


def errors_of(path):
    for read in sartor.load, sartor.load_program, sartor.Graph().load_constant:
        with pytest.raises(sartor.Error) as caught:
            read(path)
        yield str(caught.value)


@pytest.mark.parametrize(("content", "what"), FILES, ids=[what[:30] for _, what in FILES])
def test_each_reader_names_the_file(content, what, tmp_path):
    (tmp_path / "file").write_bytes(content)
    for error in errors_of(tmp_path / "file"):
        assert f"got {what}" in error


def test_a_gguf_file_is_only_a_model(tmp_path):
    (tmp_path / "file").write_bytes(b"GGUF\3\0\0\0")
    as_model, *others = errors_of(tmp_path / "file")
    assert "cut short" in as_model and all("got a GGUF model" in error for error in others)


def test_an_ort_model(tmp_path):
    options = onnxruntime.SessionOptions()
    options.optimized_model_filepath, options.log_severity_level = str(tmp_path / "a.ort"), 3
    onnxruntime.InferenceSession(BYTES, options)
    for error in errors_of(tmp_path / "a.ort"):
        assert "got an ONNX Runtime .ort model; use the .onnx file" in error


def test_a_model_may_hold_any_signature():
    for producer in "ORTM", "ftyp", "....WEBPVP8":
        model = onnx.ModelProto.FromString(BYTES)
        model.producer_name = producer
        assert sartor.load(model.SerializeToString()).outputs.keys() == {"y"}


def test_a_file_in_the_wrong_place(tmp_path):
    onnx.save(MODEL, tmp_path / "a.onnx")
    (tmp_path / "x.npz").write_bytes(zip_bytes({"x.npy": npy_bytes(np.zeros(4))}))
    (tmp_path / "x.webp").write_bytes(image("WebP"))
    for command, message in [
        (["sartor-run", tmp_path / "a.onnx"], "like an ONNX or Core ML model; `sartor compile`"),
        (["sartor", "check", tmp_path / "x.npz"], "got a .npz file of arrays"),
        (["sartor", "run", tmp_path / "a.onnx", "-i", tmp_path / "x.webp"], "got a WebP image"),
        (["sartor", "inspect", tmp_path], f"name a model in it, such as {tmp_path}/a.onnx"),
    ]:
        assert message in run_tool(*command).stderr


def test_a_pointer_in_place_of_external_data(tmp_path):
    """It has enough bytes to pass for small weights."""
    options = {"save_as_external_data": True, "location": "data", "size_threshold": 0}
    onnx.save(onnx.ModelProto.FromString(BYTES), tmp_path / "a.onnx", **options)
    (tmp_path / "data").write_bytes(LFS_POINTER)
    with pytest.raises(sartor.Error, match="expected weights, got a Git LFS pointer"):
        sartor.load(tmp_path / "a.onnx")
