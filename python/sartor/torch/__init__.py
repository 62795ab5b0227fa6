"""Takes PyTorch models: `import_module`, and the "sartor" back end of `torch.compile`."""

import io
from collections.abc import Mapping, Sequence
from typing import Any

import torch

from sartor._graph import Graph
from sartor._load import load
from sartor.torch._backend import register

__all__ = ["import_module"]

register()


def import_module(
    module: Any,
    example_inputs: Sequence[Any] | Mapping[str, Any] | Any,
    dynamic_shapes: Any = None,
) -> Graph:
    """Gives the graph that `sartor.load` gives for the module's .pt2 file.

    example_inputs: a tensor, a tuple of the arguments of `forward`, or a dict of them by name.
    dynamic_shapes: the axes that may change, as `torch.export.export` takes them.
    """
    named = dict(example_inputs) if isinstance(example_inputs, Mapping) else None
    listed = example_inputs if isinstance(example_inputs, list | tuple) else [example_inputs]
    positional = () if named is not None else tuple(listed)
    program = torch.export.export(module, positional, named, dynamic_shapes=dynamic_shapes)
    # The archive would hold them pickled, and they need not allow that.
    program.example_inputs = None
    archive = io.BytesIO()
    torch.export.save(program, archive)
    return load(archive.getbuffer())
