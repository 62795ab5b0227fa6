"""The cases, as "family: name". The large size of each is one that real models use."""

from sweep.families import (
    calls,
    control,
    convolution,
    dtypes,
    elementwise,
    gradients,
    images,
    indexing,
    linalg,
    ml,
    movement,
    quantized,
    reductions,
    selecting,
    state,
    transformers,
)
from sweep.problems import Case

FAMILIES = (
    *(elementwise, dtypes, movement, indexing, reductions, selecting, linalg, convolution, images),
    *(transformers, quantized, ml, control, state, gradients, calls),
)
CASES: dict[str, Case] = {
    f"{family.__name__.rpartition('.')[2]}: {name}": case
    for family in FAMILIES
    for name, case in family.CASES.items()
}
