"""Writes FX nodes as the JSON of torch.export's `Graph`, which the importer reads.

PyTorch's own writer is private, takes only whole modules, and refuses float inputs.
"""

import functools
import json
import math
import operator
from collections.abc import Iterable, Sequence
from typing import Any

import sympy
import torch
from torch.fx import GraphModule, Node

Json = dict[str, Any]

UNREAD = "sartor_unread"
"""In the `meta` of a node that is an argument only for PyTorch's sake. Rules get None for it."""

_SCALAR_TYPES = {
    torch.uint8: 1,
    torch.int8: 2,
    torch.int16: 3,
    torch.int32: 4,
    torch.int64: 5,
    torch.float16: 6,
    torch.float32: 7,
    torch.float64: 8,
    torch.complex32: 9,
    torch.complex64: 10,
    torch.complex128: 11,
    torch.bool: 12,
    torch.bfloat16: 13,
    torch.uint16: 28,
    torch.float8_e4m3fn: 29,
    torch.float8_e5m2: 30,
    torch.float8_e4m3fnuz: 31,
    torch.float8_e5m2fnuz: 32,
    torch.float8_e8m0fnu: 33,
    torch.uint32: 34,
    torch.uint64: 35,
}
_STRIDED_LAYOUT = 7
_NUMBER_KINDS = {
    bool: "bool",
    torch.SymBool: "bool",
    int: "int",
    torch.SymInt: "int",
    float: "float",
    torch.SymFloat: "float",
}
_srepr = functools.lru_cache(4096)(sympy.srepr)


def is_number(value: object) -> bool:
    return type(value) in _NUMBER_KINDS


def op_name(target: Any) -> str:
    """Such as "aten.add.Tensor", "higher_order.cond" or "_operator.mul"."""
    if isinstance(target, torch._ops.OpOverload):
        return str(target)
    if isinstance(target, torch._ops.HigherOrderOperator):
        return f"higher_order.{target.name()}"
    return f"{getattr(target, '__module__', '')}.{getattr(target, '__name__', target)}"


def attribute_of(node: Node) -> Any:
    """The constant or the graph that a `get_attr` node names."""
    return operator.attrgetter(node.target)(node.graph.owning_module)


def value_of(node: Node) -> Any:
    """What tracing found the node to give: a tensor without data, a number, or several."""
    return attribute_of(node) if node.op == "get_attr" else node.meta.get("val")


def _number(number: Any) -> Json:
    if isinstance(number, bool | int | float):
        return _literal(number)
    expression, hint = number.node.expr, number.node.hint
    if expression.is_Integer:
        return {"as_int": int(expression)}
    typical = {"as_int": hint} if type(hint) is int else None
    return {"as_expr": {"expr_str": _srepr(expression), "hint": typical}}


def _literal(value: Any) -> Json:
    if value is None:
        return {"as_none": True}
    if isinstance(value, bool):
        return {"as_bool": value}
    if isinstance(value, int) and -(2**63) <= value < 2**63:
        return {"as_int": value}
    if isinstance(value, float):
        return {"as_float": value if math.isfinite(value) else json.dumps(value)}
    if isinstance(value, str):
        return {"as_string": value}
    if isinstance(value, torch.dtype):
        return {"as_scalar_type": _SCALAR_TYPES.get(value, 0)}
    return {f"as_{type(value).__name__.lower()}_object": None}


class _Writer:
    def __init__(self) -> None:
        self.graph: Json = {"tensor_values": {}}
        self.graph |= {f"sym_{kind}_values": {} for kind in _NUMBER_KINDS.values()}
        self._names: dict[Node, str] = {}

    def write(self, inputs: Sequence[Node], nodes: Iterable[Node], outputs: Iterable[Any]) -> Json:
        self.graph["inputs"] = [self._declare(node.name, value_of(node)) for node in inputs]
        self.graph["nodes"] = [self._node(n) for n in nodes if n.target is not operator.getitem]
        self.graph["outputs"] = list(map(self._argument, outputs))
        return self.graph

    def _declare(self, name: str, value: Any) -> Json:
        if is_number(value):
            self.graph[f"sym_{_NUMBER_KINDS[type(value)]}_values"][name] = _number(value)
        elif isinstance(value, torch.Tensor):
            self.graph["tensor_values"][name] = {
                "dtype": _SCALAR_TYPES.get(value.dtype, 0),
                "layout": _STRIDED_LAYOUT,
                "sizes": list(map(_number, value.shape)),
                "strides": list(map(_number, value.stride())),
                "storage_offset": _number(value.storage_offset()),
            }
        else:
            return _literal(None)
        return {"as_name": name}

    def _argument(self, value: Any) -> Json:
        if isinstance(value, list | tuple):
            # The importer takes the members of this union for what they are.
            return {"as_optional_tensors": list(map(self._argument, value))}
        if not isinstance(value, Node):
            return _literal(value)
        if value.op == "get_attr" and isinstance(inner := attribute_of(value), GraphModule):
            return {"as_graph": {"name": value.name, "graph": _whole_graph(inner)}}
        return {"as_name": self._names.get(value, value.name)}

    def _results(self, node: Node) -> list[Json]:
        value = value_of(node)
        if not isinstance(value, list | tuple):
            return [self._declare(node.name, value)]
        for user in node.users:
            if user.target is operator.getitem:
                self._names[user] = f"{node.name}[{user.args[1] % len(value)}]"
        return [self._declare(f"{node.name}[{i}]", item) for i, item in enumerate(value)]

    def _node(self, node: Node) -> Json:
        is_op = isinstance(node.target, torch._ops.OpOverload)
        names = [a.name for a in node.target._schema.arguments] if is_op else [""] * len(node.args)
        given = [None if isinstance(x, Node) and UNREAD in x.meta else x for x in node.args]
        arguments = [*zip(names, given, strict=False), *node.kwargs.items()]
        return {
            "name": node.name,
            "target": op_name(node.target),
            "inputs": [{"name": name, "arg": self._argument(value)} for name, value in arguments],
            "outputs": self._results(node),
            "metadata": {"stack_trace": node.meta.get("stack_trace")},
        }


def _whole_graph(module: GraphModule) -> Json:
    inputs = [node for node in module.graph.nodes if node.op == "placeholder"]
    nodes = [node for node in module.graph.nodes if node.op == "call_function"]
    outputs = module.graph.output_node().args[0]
    return _Writer().write(inputs, nodes, outputs if isinstance(outputs, Sequence) else [outputs])


def to_json(inputs: Sequence[Node], nodes: Iterable[Node], outputs: Iterable[Node]) -> str:
    """`inputs` must have all that the nodes read from elsewhere. All tensors must be strided."""
    return json.dumps(_Writer().write(inputs, nodes, outputs))
