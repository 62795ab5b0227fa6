"""Rounding a graph's weights and activations."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from numpy.typing import ArrayLike

from sartor import _native
from sartor._graph import Graph, checked_graph, wrap_graph
from sartor._options import suggesting
from sartor._program import Value, named_values


@dataclass(frozen=True)
class OutputError:
    """How far an output moved, over all runs."""

    largest: float
    """The largest difference, as a share of the largest value."""
    rms: float
    """The root mean square of the differences, as a share of that of the values."""


@dataclass(frozen=True)
class Quantization:
    graph: Graph = field(repr=False)
    weights: int
    """How many were quantised. The bytes are theirs, with their scales."""
    bytes_before: int
    bytes_after: int
    weight_error: float
    """As `OutputError.rms`, over those weights."""
    errors: dict[str, OutputError]
    """On the calibration inputs, or else on random ones. Empty where the model refuses those."""


@suggesting
def quantize_graph(
    graph: Graph,
    to: str,
    *,
    calibrate: Iterable[Mapping[str, Value]] | Mapping[str, Value] = (),
    dims: Mapping[str, int] | None = None,
    constants: Mapping[str, ArrayLike] | None = None,
) -> Quantization:
    """Quantises a copy of `graph`, and measures the error that this adds.

    to: "int8-weights", "int4-weights", or "int8" for activations too.
    calibrate: the inputs of typical runs. "int8" takes its ranges from them, and needs some.
    dims: pins symbols to values.
    constants: turns inputs into constants.
    """
    ports = checked_graph(graph).inputs | graph.default_inputs
    runs = [calibrate] if isinstance(calibrate, Mapping) else calibrate
    result = _native.quantize_graph(
        graph._handle,
        str(to),
        [named_values(run, ports) for run in runs],
        dict(dims or {}),
        named_values(constants or {}, ports),
    )
    return Quantization(
        wrap_graph(result.graph()),
        result.weights,
        result.bytes_before,
        result.bytes_after,
        result.weight_error,
        {error.name: OutputError(error.largest, error.rms) for error in result.errors},
    )
