"""The torch.compile back end. PyTorch's AOTAutograd traces Dynamo's graph down to ATen ops: as one
graph for inference, or as a forward and a backward one for training."""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any, cast

import numpy as np
import torch
from torch._decomp import core_aten_decompositions
from torch._dynamo.backends.common import aot_autograd

from sartor import _native
from sartor._graph import Graph
from sartor._native import Error
from sartor._options import expect_known, expect_type
from sartor._program import CompileOptions, compile
from sartor.torch._graph import compile_graph
from sartor.torch._segment import Options
from sartor.torch._training import partition

_OPTIONS = CompileOptions.__optional_keys__ - {"dims", "constants", "delegate"} | {"strict"}
_MODES = ["default", "reduce-overhead", "max-autotune", "max-autotune-no-cudagraphs"]
"""These choose among Inductor's methods. They are accepted since libraries pass them."""

# PyTorch's caches hold compiled graphs until the process ends, which nanobind would report.
_native.set_leak_warnings(False)


@functools.cache
def _decompositions() -> dict[Any, Callable[..., Any]]:
    """PyTorch's decompositions into Core ATen, for the ops that have no rule."""
    ruled = set(_native.aten_ops())
    return {
        op: decomposition
        for op, decomposition in core_aten_decompositions().items()
        if not {str(op), str(op.overloadpacket)} & ruled
    }


def _checked_options(given: Mapping[str, Any], mode: str) -> Options:
    expect_known(given, _OPTIONS)
    if mode not in _MODES:
        raise Error(f"mode must be one of {', '.join(_MODES)}, got {mode!r}")
    rest = dict(given)
    strict, threads = rest.pop("strict", False), rest.pop("threads", None)
    expect_type("strict", strict, bool, "a bool")
    if given.keys() - {"strict"}:
        # A bad value must fail here. Later it would pass for a graph that Sartor cannot run.
        graph = Graph()
        graph.output("y", graph.input("x", [1]))
        compile(graph, threads=threads, **rest).run({"x": np.zeros(1, np.float32)})
    # A program's own workers would be idle: each call brings the threads.
    return Options(strict, threads, cast(CompileOptions, rest | {"threads": 1}))


def backend(
    module: torch.fx.GraphModule,
    example_inputs: Sequence[Any],
    *,
    options: Mapping[str, Any] | None = None,
    mode: str = "default",
) -> Callable[..., Any]:
    """What `torch.compile(model, backend="sartor")` calls for each graph that it captures."""
    if not hasattr(torch.Tensor, "const_data_ptr"):
        raise Error(f"the back end needs PyTorch 2.13 or later, got {torch.__version__}")
    checked = _checked_options(options or {}, mode)

    def compiler(role: str) -> Callable[..., Any]:
        return lambda graph, _: compile_graph(graph, checked, role)

    trace = aot_autograd(
        inference_compiler=compiler("inference"),
        fw_compiler=compiler("forward"),
        bw_compiler=compiler("backward"),
        partition_fn=partition,
        decompositions=_decompositions(),
        # Writes to inputs then show as `copy_` nodes, so those inputs are never frozen.
        keep_inference_input_mutations=True,
    )
    return cast(Callable[..., Any], trace(module, example_inputs))


def register() -> None:
    """For a build that is not installed, and so has no entry point."""
    if "sartor" not in torch.compiler.list_backends():
        torch._dynamo.register_backend(backend, name="sartor")
