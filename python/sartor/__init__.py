"""Sartor: build or load a tensor graph, compile it once, and run it at any shape."""

import importlib
from typing import TYPE_CHECKING

from sartor._control import cond, for_loop, while_loop
from sartor._devices import DeviceInfo, KernelPlacement, devices
from sartor._graph import Graph, Tensor
from sartor._load import load
from sartor._native import Dim, Error
from sartor._native import version as __version__
from sartor._ops import *  # noqa: F403
from sartor._ops import __all__ as _op_names
from sartor._own_builders import bind_sizes, einsum, pad
from sartor._program import Program, Signature, compile, load_program
from sartor._state import STATE_LENGTH, bind_state
from sartor._training import adam, adamw, load_checkpoint, mpi_rank, mpi_size, save_checkpoint, sgd
from sartor._types import PortDetails, TensorType

if TYPE_CHECKING:
    from sartor._analysis import (
        CompareReport,
        Finding,
        InspectedKernel,
        InspectedNode,
        InspectedTarget,
        Inspection,
        compare,
        inspect,
    )
    from sartor._export import export_graph
    from sartor._language_model import LanguageModel
    from sartor._quantize import OutputError, Quantization, WiderLayer, quantize_graph
    from sartor._targets import (
        CheckReport,
        CpuNode,
        Partition,
        Region,
        Violation,
        check_graph,
        partition_graph,
        register_delegate,
    )
    from sartor._text.stream import TextStream

__all__ = [
    "STATE_LENGTH",
    "CheckReport",
    "CompareReport",
    "CpuNode",
    "DeviceInfo",
    "Dim",
    "Error",
    "Finding",
    "Graph",
    "InspectedKernel",
    "InspectedNode",
    "InspectedTarget",
    "Inspection",
    "KernelPlacement",
    "LanguageModel",
    "OutputError",
    "Partition",
    "PortDetails",
    "Program",
    "Quantization",
    "Region",
    "Signature",
    "Tensor",
    "TensorType",
    "TextStream",
    "Violation",
    "WiderLayer",
    "__version__",
    "adam",
    "adamw",
    "bind_sizes",
    "bind_state",
    "check_graph",
    "compare",
    "compile",
    "cond",
    "devices",
    "einsum",
    "export_graph",
    "for_loop",
    "inspect",
    "load",
    "load_checkpoint",
    "load_program",
    "mpi_rank",
    "mpi_size",
    "pad",
    "partition_graph",
    "quantize_graph",
    "register_delegate",
    "save_checkpoint",
    "sgd",
    "while_loop",
]
__all__ += _op_names

Error.__module__ = __name__

# Running a model needs none of these, so they are imported when a name is first looked up.
_LATE_MODULES = ["_language_model", "_export", "_quantize", "_targets", "_analysis"]


def __getattr__(name: str) -> object:
    if name in ("onnx_backend", "torch"):  # Each needs a package that Sartor does not.
        return importlib.import_module(f"{__name__}.{name}")
    if name in __all__:
        for module in _LATE_MODULES:
            names = vars(importlib.import_module(f"{__name__}.{module}"))
            if name in names:
                return globals().setdefault(name, names[name])
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
