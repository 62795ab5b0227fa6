"""Divides an ATen graph into segments for Sartor, and the ops between them that PyTorch runs.

A view belongs to neither. It is repeated in each segment that reads it, and made by PyTorch where
PyTorch or the caller needs it. So weights are never copied, and results share memory as they would
in eager mode.
"""

import operator
from collections import Counter
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field

import torch
from torch.fx import GraphModule, Node

import sartor.torch._layout as _layout
from sartor.torch._serialize import is_number, op_name, value_of
from sartor.torch._training import SAVED_ONLY


@dataclass(eq=False)
class Segment:
    nodes: list[Node] = field(default_factory=list)
    inputs: list[Node] = field(default_factory=list)
    outputs: list[Node] = field(default_factory=list)
    saved_orders: dict[Node, _layout.Order] = field(default_factory=dict)
    """For the outputs that only the backward graph sees, which need not have their traced order."""


def written_by(node: Node) -> list[Node]:
    """The arguments that an op writes into."""
    if not isinstance(node.target, torch._ops.OpOverload) or not node.target._schema.is_mutable:
        return []
    found: list[Node] = []
    for i, argument in enumerate(node.target._schema.arguments):
        if argument.alias_info and argument.alias_info.is_write:
            given = node.args[i] if i < len(node.args) else node.kwargs.get(argument.name)
            torch.fx.map_arg(given, found.append)
    return found


def is_view(node: Node) -> bool:
    if node.target is operator.getitem:
        return is_view(node.args[0])
    return isinstance(node.target, torch._ops.OpOverload) and node.target.is_view


def reads_by_strides(module: GraphModule) -> bool:
    """Whether some op's result depends on where the elements of its operand lie."""
    return any("as_strided" in op_name(node.target) for node in module.graph.nodes)


class Split:
    def __init__(self, module: GraphModule, foreign: Collection[Node]) -> None:
        """`foreign` are the nodes that PyTorch must run."""
        self._module = module
        self._foreign = foreign
        self._positions = {node: i for i, node in enumerate(module.graph.nodes)}
        self._homes: dict[Node, Segment] = {}
        """The segment within whose stretch of the graph a node lies."""
        self.segments = self._find_segments()
        for segment in self.segments:
            self._complete(segment)
        self.in_pytorch: set[Node] = set()
        """The nodes that PyTorch runs, with the placeholders and constants that are used."""
        self._find_outputs()
        for segment in self.segments:
            self._complete(segment)

    def home_of(self, node: Node) -> Segment | None:
        return self._homes.get(node)

    def _is_shared_view(self, node: Node) -> bool:
        source = node.args[0] if node.target is operator.getitem else node
        return is_view(node) and source not in self._foreign

    def _is_computed(self, node: Node) -> bool:
        return node in self._homes and not self._is_shared_view(node)

    def _root_of(self, node: Node) -> Node:
        while self._is_shared_view(node):
            node = node.args[0]
        return node

    def _find_segments(self) -> list[Segment]:
        found = [Segment()]
        for node in self._module.graph.nodes:
            if node in self._foreign:
                found.append(Segment())
            elif node.op == "call_function":
                is_item = node.target is operator.getitem
                if home := self._homes.get(node.args[0]) if is_item else found[-1]:
                    self._homes[node] = home
                    home.nodes += [] if self._is_shared_view(node) else [node]
        # Arithmetic on sizes, and checks, are not worth a program.
        segments = [
            s for s in found if any(n.users and not is_number(value_of(n)) for n in s.nodes)
        ]
        self._homes = {node: home for node, home in self._homes.items() if home in segments}
        return segments

    def _complete(self, segment: Segment) -> None:
        """Adds the views that the segment reads or gives, and finds its inputs."""
        members = {*segment.nodes, *segment.outputs}
        # A size that is an expression needs its symbols.
        inputs = {
            n for n in self._module.graph.find_nodes(op="placeholder") if is_number(value_of(n))
        }
        waiting = list(members)
        while waiting:
            for operand in waiting.pop().all_input_nodes:
                if operand in members or isinstance(value_of(operand), GraphModule):
                    continue
                if self._is_shared_view(operand):
                    members.add(operand)
                    waiting.append(operand)
                else:
                    inputs.add(operand)
        segment.nodes = sorted(members, key=self._positions.__getitem__)
        segment.inputs = sorted(inputs, key=self._positions.__getitem__)

    def _find_outputs(self) -> None:
        nodes = list(self._module.graph.nodes)
        results = set(self._module.graph.output_node().all_input_nodes)
        calls = (node for node in nodes if node.op == "call_function")
        # `needed` are the values that this graph or its caller sees, and so not those only saved.
        needed = {n for n in calls if n not in self._homes and not self._is_shared_view(n)}
        needed |= {x for node in needed for x in node.all_input_nodes}
        needed |= {x for segment in self.segments for x in segment.inputs}
        orders = _layout.kernel_orders(nodes)
        direct = self._direct_views(results - needed, results | needed, orders)
        needed |= {node for node in results - direct if SAVED_ONLY not in node.meta}
        for node in reversed(nodes):
            if node not in needed and node not in results:
                continue
            if not self._is_computed(node) and (node in needed or node not in direct):
                self.in_pytorch.add(node)
                needed.update(node.all_input_nodes)
                continue
            home, value = self._homes[node], value_of(node)
            home.outputs.insert(0, node)
            if node not in needed and SAVED_ONLY in node.meta and not is_number(value):
                home.saved_orders[node] = orders.get(node) or _layout.order_of(value)

    def _is_local(self, view: Node) -> bool:
        """Whether one segment has all that a view follows from."""
        home = self._homes.get(view)
        while self._is_shared_view(view):
            if any(self._homes.get(size, home) is not home for size in view.all_input_nodes):
                return False
            view = view.args[0]
        return home is not None and view in self._homes

    def _direct_views(
        self, results: Iterable[Node], exported: Iterable[Node], images: Collection[Node]
    ) -> set[Node]:
        """The views among the graph's results that a segment gives in memory of their own."""
        if reads_by_strides(self._module):
            return set()
        sharers = Counter(map(self._root_of, exported))
        direct = set()
        for view in filter(self._is_local, filter(self._is_shared_view, results)):
            root, value = self._root_of(view), value_of(view)
            is_dense, is_alone = _layout.is_dense(value), sharers[root] == 1
            if SAVED_ONLY in view.meta:
                # The backward graph would have to copy or transpose it.
                is_direct = is_alone or not is_dense or root in images
                is_direct &= not _layout.repeats_elements(value)
            else:
                is_whole = _layout.element_count(value) == _layout.element_count(value_of(root))
                is_direct = is_alone and is_dense and is_whole
            if is_direct:
                direct.add(view)
        return direct
