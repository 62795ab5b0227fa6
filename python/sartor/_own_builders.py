"""The builders whose arguments or results no op record can describe."""

from collections.abc import Sequence

import numpy as np

from sartor import _native
from sartor._call_site import call_site
from sartor._graph import Operand, Tensor, build, handle_of
from sartor._native import Dim, Error
from sartor._types import Size


def pad(
    x: Tensor,
    pad_width: Size | Sequence[Size] | Sequence[Sequence[Size]],
    mode: str = "constant",
    constant_values: Operand = 0,
) -> Tensor:
    """Adds elements before and after each axis.

    `pad_width` is a pair of sizes for each axis, one pair for all, or one size for all. `mode` is
    "constant", "edge", "reflect", "symmetric" or "wrap", as in NumPy.
    """
    if not isinstance(x, Tensor):
        raise Error(f"{call_site()} (pad): expected a tensor for x, got {type(x).__name__}")
    try:
        pairs = np.broadcast_to(np.array(pad_width, object), (x.ndim, 2))
    except ValueError:
        raise Error(
            f"{call_site()} (pad): pad_width must be {x.ndim} pairs of sizes, one pair or one "
            f"size, got {pad_width!r}"
        ) from None
    return build("pad", [[x], [constant_values]], [*pairs.T.tolist(), mode])[0]


def einsum(subscripts: str, *operands: Operand) -> Tensor:
    """Sums products over the axes that `subscripts` labels, in NumPy's notation."""
    return build("einsum", [operands], [subscripts])[0]


def bind_sizes(values: Tensor, may_be_negative: bool = False) -> list[Dim]:
    """A new symbol for each element of an integer tensor that has a fixed number of them.

    Unless they `may_be_negative`, as a bound or an offset may, a negative one fails the run.
    """
    return _native.bind_sizes(handle_of(values, "values"), bool(may_be_negative), call_site())
