"""Divides a training step into its forward and its backward graph."""

import operator
from typing import Any

import torch
from torch.fx import GraphModule, Node

from sartor.torch._serialize import UNREAD

aten = torch.ops.aten

SAVED_ONLY = "sartor_saved_only"
"""In the `meta` of a forward graph's output that only the backward graph sees."""

# Sartor's rules for these backward ops do not read what the forward op left for them, and its
# forward kernels do not make it. Each has the forward op, and its results by their argument names.
_RECOMPUTED = {
    aten.max_pool2d_with_indices_backward.default: (
        aten.max_pool2d_with_indices.default,
        {"indices": 1},
    ),
    aten.max_pool3d_with_indices_backward.default: (
        aten.max_pool3d_with_indices.default,
        {"indices": 1},
    ),
    aten._scaled_dot_product_flash_attention_for_cpu_backward.default: (
        aten._scaled_dot_product_flash_attention_for_cpu.default,
        {"out": 0, "logsumexp": 1},
    ),
}


def _argument_names(op: Any) -> list[str]:
    return [argument.name for argument in op._schema.arguments]


def _detach_results(node: Node) -> None:
    """Cuts a backward op off from its forward op's results, so that they are not saved."""
    names, results = _argument_names(node.target), _RECOMPUTED[node.target][1]
    node.meta["forward_results"] = {}
    for name, index in results.items():
        node.meta["forward_results"][index] = node.args[names.index(name)].meta["val"]
        node.update_arg(names.index(name), None)


def _recompute_results(node: Node) -> None:
    """Repeats the forward op, which is dead code unless the backward op is left to PyTorch."""
    names, (forward, results) = _argument_names(node.target), _RECOMPUTED[node.target]
    given = dict(zip(names, node.args, strict=False)) | node.kwargs
    arguments = [given[a.name] for a in forward._schema.arguments if not a.kwarg_only]
    values = node.meta.pop("forward_results")
    with node.graph.inserting_before(node):
        repeated = node.graph.call_function(forward, tuple(arguments), node.kwargs)
        # The first result has the type of its gradient, which is the first argument.
        repeated.meta = node.meta | {"val": (values.get(0, node.args[0].meta["val"]), values[1])}
        for name, index in results.items():
            result = node.graph.call_function(operator.getitem, (repeated, index))
            result.meta = {"val": values[index], UNREAD: True}
            node.update_arg(names.index(name), result)


def partition(joint: GraphModule, inputs: Any, **options: Any) -> tuple[GraphModule, GraphModule]:
    """Saves as few bytes as it can, if the backward pass may repeat elementwise ops."""
    from functorch.compile import min_cut_rematerialization_partition  # Inference never needs it.

    for node in joint.graph.nodes:
        if node.target in _RECOMPUTED:
            _detach_results(node)
        elif node.target is aten._scaled_dot_product_flash_attention_for_cpu.default:
            # Checkpointing takes it for a random op, and would wrap it in one that Sartor lacks.
            for kept in (node, *node.users):
                kept.meta.pop("recompute", None)
    forward, backward = min_cut_rematerialization_partition(joint, inputs, **options)
    for node in list(backward.graph.nodes):
        if node.target in _RECOMPUTED:
            _recompute_results(node)
    backward.recompile()
    outputs, visible = forward.graph.output_node().args[0], options["num_fwd_outputs"]
    for node in set(outputs[visible:]) - set(outputs[:visible]):
        node.meta[SAVED_ONLY] = True
    return forward, backward
