import numpy as np
from mil_programs import case, ints
from single_nodes import Given
from support import normal

X = normal(3, 4, 5)
ROWS = ints([2, 0], [1, 3], [0, 0])
ALONG = np.argsort(normal(3, 4, 5), 1)[:, :2].astype(np.int32)
PLACES = ints([2, 1], [0, 3])
MODES = {
    "update": lambda _, new: new,
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "div": np.divide,
    "max": np.maximum,
    "min": np.minimum,
}


def changed(x, place, values, combine=MODES["update"]):
    y = x.copy()
    y[place] = combine(x[place], values)
    return y


def scattering(op, expected, indices, updates, **options):
    inputs = {"data": Given(X), "indices": Given(indices), "updates": Given(updates)}
    return case(op, expected, flexible=(), **inputs | options)


def scatter(mode, combine):
    def expected(x, indices, updates):
        return changed(x, np.s_[:, indices], updates, combine)

    return scattering("scatter", expected, ints(3, -4), normal(3, 2, 5), axis=1, mode=mode)


def added_along(x, indices, updates):
    first, _, last = np.indices(indices.shape)
    return changed(x, (first, indices, last), updates, np.add)


def reversed_rows(x, lengths):
    return np.stack(
        [changed(row, np.s_[:n], row[:n][::-1]) for row, n in zip(x, lengths, strict=True)]
    )


SUBSCRIPT = {
    "begin": [-2, 9, 1],
    "end": [0, 0, 0],
    "stride": [1, -2, 3],
    "begin_mask": [False, True, False],
    "end_mask": [False, True, True],
    "squeeze_mask": [True, False, False],
}

CASES = [
    case("gather", lambda x, i: x[:, i], X, indices=Given(ROWS - 2), axis=1),
    case(
        "gather", lambda x, i: x[i], X, indices=Given(ints(2, 0)), validate_indices=True, opset=17
    ),
    case(
        "gather",
        lambda x, i: np.take_along_axis(x, i[:, None], 2),
        X,
        indices=Given(ROWS),
        axis=2,
        batch_dims=1,
        opset=16,
        flexible=(),
    ),
    case(
        "gather_along_axis",
        lambda x, i: np.take_along_axis(x, i, 1),
        X,
        indices=Given(ALONG),
        axis=1,
        flexible=(1,),
    ),
    case("gather_nd", lambda x, i: x[*i.T], X, indices=Given(PLACES)),
    case(
        "gather_nd",
        lambda x, i: x[range(3), *i.T],
        X,
        indices=Given(ROWS),
        batch_dims=1,
        opset=16,
        flexible=(),
    ),
    *(scatter(*entry) for entry in MODES.items()),
    scattering(
        "scatter",
        lambda x, _, u: changed(x, 1, u.sum(0), np.add),
        ints(1, 1),
        normal(2, 4, 5),
        opset=17,
    ),
    scattering("scatter_along_axis", added_along, ALONG, normal(3, 2, 5), axis=1),
    scattering(
        "scatter_nd", lambda x, i, u: changed(x, (*i.T,), u), PLACES, normal(2, 5), mode="update"
    ),
    case(
        "one_hot",
        lambda i: np.where(i[:, None] == np.arange(3)[:, None], 5.0, -1.0),
        indices=Given(ROWS),
        one_hot_vector_size=3,
        axis=1,
        on_value=5.0,
        off_value=-1.0,
    ),
    case(
        "reverse_sequence",
        reversed_rows,
        X,
        lengths=Given(ints(4, 2, 1)),
        seq_axis=1,
        flexible=(1,),
    ),
    case("slice_by_index", lambda x: x[-2, ::-2, 1::3], X, flexible=(0, 1, 2), **SUBSCRIPT),
    case(
        "slice_by_index",
        lambda x, *_: x[1:, :-1, 2:4],
        X,
        begin=Given(ints(1, 0, -3)),
        end=Given(ints(9, -1, 4)),
    ),
    case("slice_by_size", lambda x: x[1:, 1:3, 3:4], X, begin=[1, 1, -2], size=[-1, 2, 1]),
    case(
        "slice_update",
        lambda x, u: changed(x, np.s_[-2, ::-2, 1::3], u),
        X,
        update=Given(normal(2, 2)),
        opset=18,
        **SUBSCRIPT,
    ),
    case(
        "sliding_windows",
        lambda x: np.stack([x[..., :3], x[..., 2:]], 2),
        X,
        axis=2,
        size=3,
        stride=2,
    ),
]
