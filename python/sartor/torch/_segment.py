"""Compiles a segment of a graph when it is first called, and runs it on PyTorch's tensors."""

import functools
import logging
import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch.fx import Node

import sartor.torch._layout as _layout
from sartor import _native
from sartor._graph import Graph
from sartor._native import Error
from sartor._program import CompileOptions, compile
from sartor.torch._freezing import Freezer
from sartor.torch._serialize import attribute_of, is_number, value_of
from sartor.torch._split import Segment

log = logging.getLogger("sartor.torch")

_CPU = torch.device("cpu")
_OPENMP = _native.OpenMp.linked_by(torch._C.__file__)
_MIN_REUSED_BYTES = 1 << 16


@dataclass(frozen=True)
class Options:
    strict: bool
    threads: int | None
    """None follows PyTorch."""
    compile: CompileOptions


class _Output:
    def __init__(self, value: Any, order: _layout.Order | None, reuses_memory: bool) -> None:
        self.is_number = is_number(value)
        if self.is_number:
            is_flag, is_real = (
                isinstance(value, bool | torch.SymBool),
                isinstance(value, float | torch.SymFloat),
            )
            self.dtype = torch.bool if is_flag else torch.float64 if is_real else torch.int64
            self.order: _layout.Order = ()
        else:
            self.dtype, self.order = value.dtype, order or _layout.order_of(value)
        self._memory = _native.OutputMemory() if reuses_memory else None
        self._last: tuple[list[int] | None, list[int], list[int], int] = None, [], [], 0

    def allocate(self, stored_shape: list[int]) -> torch.Tensor:
        known, shape, strides, size = self._last
        if known != stored_shape:
            shape = [stored_shape[self.order.index(axis)] for axis in range(len(self.order))]
            strides = _layout.dense_strides(shape, self.order)
            size = math.prod(shape) * self.dtype.itemsize
            self._last = stored_shape, shape, strides, size
        if self._memory is None or size < _MIN_REUSED_BYTES:
            return torch.empty_strided(shape, strides, dtype=self.dtype, device=_CPU)
        storage = torch.from_numpy(self._memory.take(size)).untyped_storage()
        return torch.empty(0, dtype=self.dtype, device=_CPU).set_(storage, 0, shape, strides)


def _allocate(outputs: Sequence[_Output], index: int, shape: list[int]) -> torch.Tensor:
    return outputs[index].allocate(shape)


def _is_weight(node: Node, argument: Any) -> bool:
    """A parameter, a buffer or a constant, of a shape that Dynamo's guards keep fixed."""
    is_static = isinstance(argument, torch.nn.Parameter) or hasattr(
        argument, "_dynamo_static_input_type"
    )
    if not is_static and node.op != "get_attr":
        return False
    traced = value_of(node)
    is_fixed = all(isinstance(size, int) for size in (*traced.shape, *traced.stride()))
    return is_fixed and argument.numel() > 0 and _layout.is_dense(argument)


class CompiledSegment:
    def __init__(
        self,
        segment: Segment,
        json: str,
        options: Options,
        freezable: Collection[Node],
        is_backward: bool,
    ) -> None:
        self._segment, self._json, self._options = segment, json, options
        self._freezable = freezable
        # Activations and gradients are freed in each step of training. The C library would return
        # their memory to the system, and the next step would fault it in again.
        self._outputs = [
            _Output(
                value_of(n), segment.saved_orders.get(n), is_backward or n in segment.saved_orders
            )
            for n in segment.outputs
        ]
        self._numbers = [i for i, output in enumerate(self._outputs) if output.is_number]
        self._takes_seed = False
        self._has_compiled = False
        # Without outputs it only checks its inputs, and a program would drop that.
        self._run = self._run_first if segment.outputs else self._run_in_pytorch

    def run(self, *arguments: Any) -> list[Any]:
        try:
            return self._run(arguments)
        except Error as error:
            failure = error
        # Segments are pure. If the arguments are at fault, PyTorch raises what eager mode does.
        try:
            results = self._run_in_pytorch(arguments)
        except Exception as error:
            error.add_note(f"Sartor: {failure}")
            raise
        if self._options.strict:
            raise failure
        log.warning("part of the graph runs in PyTorch from now on: %s", failure)
        self._run = self._run_in_pytorch
        return results

    def _run_first(self, arguments: Sequence[Any]) -> list[Any]:
        weights = {
            i: arguments[i].nbytes
            for i, node in enumerate(self._segment.inputs)
            if node in self._freezable and _is_weight(node, arguments[i])
        }
        if weights:
            self._run = functools.partial(Freezer(weights, self._compile).run, call=self._call)
        else:
            self._run = functools.partial(self._call, self._compile(arguments, []))
        return self._run(arguments)

    def _call(self, program: _native.TensorProgram, arguments: Any) -> list[Any]:
        if self._takes_seed:
            arguments = (*arguments, int(torch.empty((), dtype=torch.int64, device=_CPU).random_()))
        if threads := self._options.threads:
            results = program.run(arguments, threads, None)
        else:
            results = program.run(arguments, torch.get_num_threads(), _OPENMP)
        for i in self._numbers:
            results[i] = results[i].item()
        return results

    def _compile(self, arguments: Sequence[Any], frozen: Sequence[int]) -> _native.TensorProgram:
        names = [node.name for node in self._segment.inputs]
        # Dense copies last until the compile ends. The program keeps no pointer to any weight.
        weights = {names[i]: arguments[i].detach().contiguous() for i in frozen}
        constants = [
            (
                name,
                _native.borrow_memory(
                    x.const_data_ptr(), str(x.dtype).removeprefix("torch."), x.shape
                ),
            )
            for name, x in weights.items()
        ]
        sources: dict[str, tuple[int, Sequence[int], Any]] = {"seed": (len(names), (), None)}
        orders = {f"output_{i}": output.order for i, output in enumerate(self._outputs)}
        for i, (name, x) in enumerate(zip(names, arguments, strict=True)):
            if not isinstance(x, torch.Tensor):
                sources[name] = i, (), None
            elif name not in weights:
                orders[name] = tuple(range(x.dim())) if x.is_contiguous() else _layout.order_of(x)
                sources[name] = i, orders[name], x.dtype
        graph = Graph()
        permuted = {name: order for name, order in orders.items() if list(order) != sorted(order)}
        graph._handle, refused = _native.import_fx(self._json, constants, permuted)
        if refused:
            raise Error(refused[0][2])
        options = self._options.compile.copy()
        if frozen and self._has_compiled:  # Weights that change would only crowd the disk cache.
            options["cache"] = False
        program = compile(graph, **options)
        self._takes_seed, self._has_compiled = "seed" in program.inputs, True
        allocate = functools.partial(_allocate, self._outputs)
        ordered = [sources[name] for name in program.inputs]
        return _native.TensorProgram(program._handle, ordered, _layout.dense_copy, allocate)

    def _run_in_pytorch(self, arguments: Sequence[Any]) -> list[Any]:
        values = {
            node: _layout.in_order(x, _layout.order_of(value_of(node)))
            if isinstance(x, torch.Tensor)
            else x
            for node, x in zip(self._segment.inputs, arguments, strict=True)
        }

        def lookup(node: Node) -> Any:
            return values[node] if node in values else attribute_of(node)

        for node in self._segment.nodes:
            positional, named = torch.fx.map_arg((node.args, node.kwargs), lookup)
            values[node] = node.target(*positional, **named)
        return [values[node] for node in self._segment.outputs]
