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
    cosine: float
    """The cosine similarity. Where there is a `centered_rms`, it is that of the centred rows."""
    centered_rms: float | None
    """For logits of 16 classes or more: `rms` without each row's mean, which softmax ignores."""
    kl: float | None
    """For logits and probabilities: the mean KL divergence from the float model, in nats."""
    top1: float | None
    """The share of rows whose top class is unchanged, or for integers, of unchanged elements."""
    checked: bool
    """Whether the limits applied. They skip key/value caches, and outputs that cannot be compared
    element by element, such as sorted detections."""


@dataclass(frozen=True)
class WiderLayer:
    """A layer that has more precision than was asked for."""

    name: str
    precision: str
    """One of "int8-dynamic", "int8-weights" and "float"."""
    reason: str
    """One of "named", "output layer", "tied embedding", "small layer" and "measured"."""


@dataclass(frozen=True)
class Quantization:
    graph: Graph = field(repr=False)
    weights: int
    """How many were quantised. The bytes are those of all layers, with their scales."""
    bytes_before: int
    bytes_after: int
    weight_error: float
    """As `OutputError.rms`, over the quantised weights."""
    errors: dict[str, OutputError]
    """On the calibration inputs, or else on random ones. Empty where the model refuses those."""
    kept_wider: list[WiderLayer] = field(repr=False)
    float_multiplies: float
    """The share of the multiplies of matmuls and convolutions that still run in float."""


def layer_names(names: Iterable[str] | str) -> list[str]:
    return [names] if isinstance(names, str) else list(names)


@suggesting
def quantize_graph(
    graph: Graph,
    to: str,
    *,
    calibrate: Iterable[Mapping[str, Value]] | Mapping[str, Value] = (),
    dims: Mapping[str, int] | None = None,
    constants: Mapping[str, ArrayLike] | None = None,
    block_size: int | None = None,
    zero_points: bool = False,
    keep_float: Iterable[str] | str = (),
    keep_int8: Iterable[str] | str = (),
    widen: bool = True,
    max_kl: float = 0.5,
    max_rms: float = 0.5,
    threads: int | None = None,
) -> Quantization:
    """Quantises a copy of `graph`, keeps its sensitive layers wider, and measures the error.

    Raises `Error` if the outputs are still beyond the limits.

    to: "int8-weights", "int4-weights", or "int8" for activations too.
    calibrate: the inputs of typical runs. They show which layers are sensitive. "int8" also takes
        its ranges from them, and needs some.
    dims: pins symbols to values.
    constants: turns inputs into constants.
    block_size: for "int4-weights", how many weights share a scale: 16, 32, 64, 128 or 256. By
        default 32.
    zero_points: for "int4-weights", gives each block an int4 zero point too.
    keep_float: layers to leave unquantised, each by the name of its node, its weights or its
        result. A name may have shell wildcards.
    keep_int8: layers that get int8 weights and float activations, named in the same way.
    widen: False keeps only the named layers wider, such as for an NPU without float arithmetic.
    max_kl: the limit on each output's `kl`.
    max_rms: the limit on each output's `centered_rms`, or on its `rms` where it has none.
    threads: for the runs that measure the model; by default, one for each physical core.
    """
    ports = checked_graph(graph).inputs | graph.default_inputs
    runs = [calibrate] if isinstance(calibrate, Mapping) else calibrate
    result = _native.quantize_graph(
        graph._handle,
        str(to),
        [named_values(run, ports) for run in runs],
        dict(dims or {}),
        named_values(constants or {}, ports),
        layer_names(keep_float),
        layer_names(keep_int8),
        widen,
        max_kl,
        max_rms,
        threads or 0,
        block_size,
        zero_points,
    )
    return Quantization(
        wrap_graph(result.graph()),
        result.weights,
        result.bytes_before,
        result.bytes_after,
        result.weight_error,
        {
            e.name: OutputError(e.largest, e.rms, e.cosine, e.centered_rms, e.kl, e.top1, e.checked)
            for e in result.errors
        },
        [WiderLayer(layer.name, layer.precision, layer.reason) for layer in result.kept_wider],
        result.float_multiplies,
    )
