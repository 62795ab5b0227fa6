"""How tensors lie in memory. An order lists a tensor's axes from the outermost to the innermost."""

from collections.abc import Sequence

import torch
from torch.fx import Node

Order = tuple[int, ...]

_ASSUMED_SIZE = 8
"""Stands for a size that depends on data."""


def typical(size: int | torch.SymInt) -> int:
    """The value that was traced. Unlike `int`, it adds no guard."""
    if isinstance(size, int):
        return size
    if size.node.hint is not None:
        return int(size.node.hint)
    return int(size.node.expr.subs(dict.fromkeys(size.node.expr.free_symbols, _ASSUMED_SIZE)))


def _geometry(tensor: torch.Tensor) -> tuple[list[int], list[int]]:
    return list(map(typical, tensor.shape)), list(map(typical, tensor.stride()))


def order_of(tensor: torch.Tensor) -> Order:
    """For a real or a traced tensor. One that repeats its elements counts as row-major."""
    shape, strides = _geometry(tensor)
    if repeats_elements(tensor):
        return tuple(range(len(shape)))
    return tuple(sorted(range(len(shape)), key=lambda axis: (-strides[axis], shape[axis] == 1)))


def repeats_elements(tensor: torch.Tensor) -> bool:
    return any(size > 1 and stride == 0 for size, stride in zip(*_geometry(tensor), strict=True))


def dense_strides(shape: Sequence[int], order: Order) -> list[int]:
    strides, step = [0] * len(shape), 1
    for axis in reversed(order):
        strides[axis] = step
        step *= shape[axis] or 1
    return strides


def is_dense(tensor: torch.Tensor) -> bool:
    """Whether its elements fill one block of memory, in some order."""
    shape, strides = _geometry(tensor)
    expected = dense_strides(shape, order_of(tensor))
    return all(size < 2 or a == b for size, a, b in zip(shape, strides, expected, strict=True))


def element_count(tensor: torch.Tensor) -> int:
    return typical(tensor.numel())


def in_order(tensor: torch.Tensor, order: Order) -> torch.Tensor:
    """The tensor itself if it has that order, and otherwise a dense copy."""
    if order_of(tensor) == order or repeats_elements(tensor):
        return tensor
    return dense_copy(tensor, order)


def dense_copy(tensor: torch.Tensor, order: Order) -> torch.Tensor:
    strides = dense_strides(tensor.shape, order)
    return tensor.new_empty_strided(tensor.shape, strides).copy_(tensor.detach())


def kernel_orders(nodes: Sequence[Node]) -> dict[Node, Order]:
    """The order in which Sartor's kernels hold each image, which is channels-last.

    It follows the compiler's layout pass only roughly. A wrong guess costs a transpose.
    """
    aten = torch.ops.aten
    orders: dict[Node, Order] = {}
    ranks: dict[Node, int] = {}
    for node in nodes:
        value = node.meta.get("val")
        first = value[0] if isinstance(value, tuple | list) and value else value
        if not isinstance(first, torch.Tensor) or first.dim() < 3:
            continue
        rank = ranks[node] = first.dim()
        images = [x for x in node.all_input_nodes if x in orders and ranks[x] == rank]
        if node.target is aten.convolution.default:
            orders[node] = (0, *range(2, rank), 1)
        elif images and node.target is aten.permute.default:
            axes = [axis % rank for axis in node.args[1]]
            orders[node] = tuple(map(axes.index, orders[images[0]]))
        elif images and node.target not in (aten.view.default, aten.transpose.int):
            orders[node] = orders[images[0]]
    return orders
