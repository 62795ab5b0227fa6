"""The cases of Arm's generator, and its library that judges results by TOSA's error bounds."""

import ctypes
import json
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
from arm_tools import FOLDER, TOSA_TOOLS, as_type

# The generator also makes cases of the 1.1 draft, whatever version it is asked for.
EXTENSIONS = {"int16", "int4", "bf16", "fp8e4m3", "fp8e5m2", "fft", "variable", "controlflow"}
EXTENSIONS |= {"doubleround", "inexactround", "dynamic"}
LIBRARY_TYPES = {"BF16": 0, "BOOL": 1, "FP16": 2, "FP32": 3, "INT16": 4, "INT32": 5, "INT48": 6}
LIBRARY_TYPES |= {"INT4": 7, "INT8": 8, "FP8E4M3": 12, "FP8E5M2": 13, "FP64": 99}


@dataclass
class GeneratedCase:
    folder: Path
    description: dict

    @property
    def model(self):
        return self.folder / "test.tosa"

    @property
    def is_draft(self):
        needed = self.description["test_requirements"].get("extensions_required", [])
        return not {name.removeprefix("tosa-ext-") for name in needed} <= EXTENSIONS

    def inputs(self, ports):
        files = zip(self.description["ifm_name"], self.description["ifm_file"], strict=True)
        return {name: as_type(np.load(self.folder / file), ports[name]) for name, file in files}


@cache
def cases_of(family):
    paths = sorted(FOLDER.glob(f"cases/{family}/*/desc.json"))
    return [GeneratedCase(path.parent, json.loads(path.read_text())) for path in paths]


FAMILIES = sorted({path.parent.name for path in FOLDER.glob("cases/*/*")})


class LibraryTensor(ctypes.Structure):
    _fields_ = [
        ("name", ctypes.c_char_p),
        ("shape", ctypes.c_void_p),
        ("rank", ctypes.c_int32),
        ("type", ctypes.c_int),
        ("data", ctypes.c_void_p),
        ("size", ctypes.c_size_t),
    ]


def library_tensor(name, array, type_name):
    shape = np.array(array.shape, np.int32)
    number = LIBRARY_TYPES["FP64" if array.dtype == np.float64 else type_name]
    tensor = LibraryTensor(
        name.encode(), shape.ctypes.data, array.ndim, number, array.ctypes.data, array.nbytes
    )
    tensor.kept = shape, array
    return ctypes.byref(tensor)


def is_compliant(case, name, actual, precise, bounds):
    library = ctypes.CDLL(TOSA_TOOLS / "tosa_reference_model/libtosa_reference_verify_lib.so")
    library.tvf_verify_data.restype = ctypes.c_bool
    rules = case.description["meta"]["compliance"]
    type_name = rules["tensors"][name]["data_type"]
    tensors = [
        None if array is None else library_tensor(name, array, type_name)
        for array in [precise, bounds, actual]
    ]
    return library.tvf_verify_data(*tensors, json.dumps(rules).encode())
