"""Turns one functional ATen graph into a callable, in which Sartor runs all that it can."""

import operator
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import torch
from torch.fx import GraphModule, Node

import sartor.torch._layout as _layout
from sartor import _native
from sartor._native import Error
from sartor.torch._segment import CompiledSegment, Options, log
from sartor.torch._serialize import op_name, to_json, value_of
from sartor.torch._split import Segment, Split, is_view, reads_by_strides, written_by

_FRAME = re.compile(r'File "(.*)", line (\d+)')


def _tensors_in(value: Any) -> Iterator[torch.Tensor]:
    if isinstance(value, torch.Tensor):
        yield value
    elif isinstance(value, list | tuple):
        for item in value:
            yield from _tensors_in(item)


def _root_of(node: Node) -> Node:
    return _root_of(node.args[0]) if is_view(node) else node


def _obstacle(node: Node, needs_strides: bool) -> str | None:
    """Why the importer is not asked about a node. It is empty if that is not worth reporting."""
    if written := written_by(node):
        is_update = all(x.op == "placeholder" for x in written)
        return "" if is_update else "it writes in place"
    for x in (x for n in (node, *node.all_input_nodes) for x in _tensors_in(value_of(n))):
        if x.device.type != "cpu":
            return f"expected tensors on the CPU, got {x.device.type}"
        if x.layout != torch.strided or x.is_nested or x.is_quantized:
            return "expected dense tensors, got a sparse, nested or quantised one"
        if x.is_conj() or x.is_neg():
            return "" if is_view(node) else "its operand is a lazy conjugate or negation"
    if needs_strides and not is_view(node):
        for x in _tensors_in(value_of(node)):
            if not _layout.is_dense(x) or _layout.typical(x.storage_offset()) != 0:
                return "its result has gaps in memory, which as_strided may read"
    return None


def _divide(module: GraphModule) -> tuple[Split, dict[Segment, str], dict[Node, str]]:
    """Returns the split, each segment's JSON, and why PyTorch runs the nodes that it does."""
    calls = [
        n
        for n in module.graph.nodes
        if n.op == "call_function" and n.target is not operator.getitem
    ]
    needs_strides = reads_by_strides(module)
    foreign = {n: reason for n in calls if (reason := _obstacle(n, needs_strides)) is not None}
    by_name = {node.name: node for node in calls}
    while True:
        split = Split(module, foreign)
        texts = {s: to_json(s.inputs, s.nodes, s.outputs) for s in split.segments}
        count = len(foreign)
        for segment, text in texts.items():
            try:
                refused = [
                    (by_name[name], reason)
                    for name, _, reason in _native.import_fx(text, [], {})[1]
                ]
            except Error as error:
                refused = [(n, str(error)) for n in segment.nodes if n.name in by_name]
            foreign.update(refused)
        if len(foreign) == count:
            return split, texts, foreign


def _site_of(node: Node) -> str:
    """The innermost line of code outside PyTorch, as " at FILE:LINE", if the trace has one."""
    frames = _FRAME.findall(node.meta.get("stack_trace") or "")
    own = [f for f in frames if not Path(f[0]).is_relative_to(Path(torch.__file__).parent)]
    return "".join(f" at {Path(path).name}:{line}" for path, line in (own or frames)[-1:])


def _report(foreign: dict[Node, str], strict: bool) -> None:
    first: dict[str, str] = {}
    for node, reason in foreign.items():
        if reason:
            first.setdefault(op_name(node.target), f"{_site_of(node)} ({reason})")
    listed = "; ".join(op + rest for op, rest in first.items())
    if listed and strict:
        raise Error(f'Sartor cannot run {listed}. Without "strict", PyTorch runs such ops')
    if listed:
        log.warning("PyTorch runs the ops that Sartor cannot: %s", listed)


def _join(
    module: GraphModule, split: Split, calls: dict[Segment, Callable[..., Any]], is_backward: bool
) -> GraphModule:
    """The graph in which one call stands for each segment."""
    graph = torch.fx.Graph()
    values: dict[Node, Node] = {}
    pending = dict(calls)

    def lookup(node: Node) -> Node:
        if node.op == "get_attr" and node not in values:
            values[node] = graph.node_copy(node)
        return values[node]

    def operand(node: Node) -> Node:
        value = value_of(node)
        is_strided = isinstance(value, torch.Tensor) and value.layout == torch.strided
        if not (is_backward and node.op == "placeholder" and is_strided):
            return lookup(node)
        # A saved activation may be channels-last, and PyTorch's views need the traced order.
        return graph.call_function(_layout.in_order, (values[node], _layout.order_of(value)))

    def add_segment(segment: Segment) -> None:
        inputs = map(lookup, segment.inputs)
        results = graph.call_function(pending.pop(segment), tuple(inputs))
        for i, output in enumerate(segment.outputs):
            values[output] = graph.call_function(operator.getitem, (results, i))

    for node in module.graph.nodes:
        if (home := split.home_of(node)) and home in pending:
            add_segment(home)
        if node.op != "get_attr" and (node in split.in_pytorch or node.op != "call_function"):
            values[node] = graph.node_copy(node, operand)
    return GraphModule(module, graph)


def compile_graph(module: GraphModule, options: Options, role: str) -> Callable[[list[Any]], Any]:
    """`role` is "inference", "forward" or "backward". The result takes its arguments as a list."""
    split, texts, foreign = _divide(module)
    _report(foreign, options.strict)
    nodes = module.graph.nodes
    freezable = {
        n for n in nodes if n.op == "get_attr" or (n.op == "placeholder" and role == "inference")
    }
    freezable -= {_root_of(x) for node in foreign for x in written_by(node)}
    calls = {
        segment: CompiledSegment(segment, text, options, freezable, role == "backward").run
        for segment, text in texts.items()
    }
    forward = _join(module, split, calls, role == "backward").forward

    def run(arguments: list[Any]) -> Any:
        return forward(*arguments)

    run._boxed_call = True  # type: ignore[attr-defined]
    return run
