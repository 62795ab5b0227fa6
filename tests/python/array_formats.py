"""Writes and reads array files without Sartor, as each format's specification has it."""

import io
import json
import struct
import zipfile

import ml_dtypes
import numpy as np
import xxhash

SAFETENSORS_TYPES = {"BOOL": "bool", "U8": "uint8", "I16": "int16", "I64": "int64"}
SAFETENSORS_TYPES |= {"F16": "float16", "F32": "float32", "F64": "float64"}
SAFETENSORS_TYPES["BF16"] = np.dtype(ml_dtypes.bfloat16).name


def npy_bytes(array, version=None):
    file = io.BytesIO()
    np.lib.format.write_array(file, array, version)
    return file.getvalue()


def npy_header(shape, descr="<f4"):
    file = io.BytesIO()
    header = {"descr": descr, "fortran_order": False, "shape": shape}
    np.lib.format.write_array_header_2_0(file, header)
    return file.getvalue()


def zip_bytes(files, method=zipfile.ZIP_DEFLATED):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", method) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return file.getvalue()


def with_header(header, data=b""):
    """A .safetensors file around any header, given as bytes or as what JSON holds."""
    text = header if isinstance(header, bytes) else json.dumps(header).encode()
    return struct.pack("<Q", len(text)) + text + data


def safetensors_bytes(arrays):
    codes = {name: code for code, name in SAFETENSORS_TYPES.items()}
    header, data = {"__metadata__": {"format": "np"}}, b""
    for name, array in arrays.items():
        header[name] = {
            "dtype": codes[array.dtype.name],
            "shape": array.shape,
            "data_offsets": [len(data), len(data) + array.nbytes],
        }
        data += array.tobytes()
    return with_header(header, data)


def read_safetensors(path):
    content = path.read_bytes()
    start = 8 + struct.unpack_from("<Q", content)[0]
    arrays = {}
    for name, entry in json.loads(content[8:start]).items():
        if name == "__metadata__":
            continue
        first, end = (start + offset for offset in entry["data_offsets"])
        dtype = np.dtype(SAFETENSORS_TYPES[entry["dtype"]])
        assert first % dtype.itemsize == 0
        arrays[name] = np.frombuffer(content[first:end], dtype).reshape(entry["shape"])
    return arrays


def weights_checksum(arrays):
    """A saved graph's, by docs/formats.md."""
    fields = [
        field
        for key, array in sorted(arrays.items())
        for field in (key.encode(), f"{array.dtype}{list(array.shape)}".encode(), array.tobytes())
    ]
    return xxhash.xxh3_128_hexdigest(b"".join(struct.pack("<Q", len(f)) + f for f in fields))
