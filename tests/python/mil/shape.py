import numpy as np
from mil_programs import Case, case, ints, mb
from single_nodes import Given
from support import normal

X = normal(2, 8, 4, 6)
SMALL = normal(2, 3, 4)
PAIR = Given(SMALL), Given(normal(2, 3, 4))


def moved(x, split, order, shape):
    return x.reshape(split).transpose(order).reshape(shape)


def to_batch(x):
    padded = np.pad(x, [(0, 0), (0, 0), (1, 1), (0, 3)])
    return moved(padded, (2, 8, 3, 2, 3, 3), (3, 5, 0, 1, 2, 4), (12, 8, 3, 3))


def padding(mode, like, **options):
    def expected(x):
        return np.pad(x, [(0, 0), (2, 0), (1, 3)], like, **options)

    return case("pad", expected, SMALL, pad=[2, 0, 1, 3], mode=mode, constant_val=1.5)


def rows_of(x):
    return mb.slice_by_index(x=mb.shape(x=x), begin=[0], end=[0], squeeze_mask=[True])


CASES = [
    case("band_part", lambda x: np.triu(np.tril(x, 2), -1), X, lower=1, upper=2),
    case("band_part", np.tril, X, upper=0),
    case("space_to_batch", to_batch, X, block_shape=[2, 3], paddings=ints([1, 1], [0, 3])),
    case(
        "batch_to_space",
        lambda _: X,
        to_batch(X),
        block_shape=[2, 3],
        crops=ints([1, 1], [0, 3]),
        flexible=(1,),
    ),
    case("concat", lambda *x: np.concatenate(x), values=PAIR, axis=0),
    case(
        "concat",
        lambda *x: np.stack(x, 2).reshape(2, 6, 4),
        values=PAIR,
        axis=1,
        interleave=True,
        flexible=(),
    ),
    case("stack", lambda *x: np.stack(x, -1), values=PAIR, axis=-1, flexible=()),
    case("crop", lambda x: x[..., 1:, 2:-1], X, crop_height=[1, 0], crop_width=[2, 1]),
    case(
        "depth_to_space",
        lambda x: moved(x, (2, 2, 2, 2, 4, 6), (0, 3, 4, 1, 5, 2), (2, 2, 8, 12)),
        X,
        block_size=2,
    ),
    case(
        "pixel_shuffle",
        lambda x: moved(x, (2, 2, 2, 2, 4, 6), (0, 1, 4, 2, 5, 3), (2, 2, 8, 12)),
        X,
        upscale_factor=2,
    ),
    case(
        "space_to_depth",
        lambda x: moved(x, (2, 8, 2, 2, 3, 2), (0, 3, 5, 1, 2, 4), (2, 32, 2, 3)),
        X,
        block_size=2,
    ),
    case(
        "pixel_unshuffle",
        lambda x: moved(x, (2, 8, 2, 2, 3, 2), (0, 1, 3, 5, 2, 4), (2, 32, 2, 3)),
        X,
        downscale_factor=np.uint32(2),
        opset=16,
    ),
    case("expand_dims", lambda x: x[None, :, :, :, None], SMALL, axes=[0, -1]),
    case("squeeze", lambda x: x[:, 0], SMALL[:, :1, :1], axes=[1]),
    case("squeeze", np.squeeze, SMALL[:, :1], flexible=()),
    case(
        "fill", lambda shape: np.full(shape, 2.5), shape=Given(ints(2, 3)), value=2.5, flexible=()
    ),
    case("fill_like", lambda x: np.full(x.shape, 7), ref_tensor=Given(X), value=7, opset=16),
    case("flatten2d", lambda x: x.reshape(16, 24), X, axis=2),
    case("identity", lambda x: x, X),
    padding("constant", "constant", constant_values=1.5),
    padding("reflect", "reflect"),
    padding("replicate", "edge"),
    case(
        "pad",
        lambda x, _: np.pad(x, [(0, 0), (0, 0), (2, 1)]),
        SMALL,
        pad=Given(ints(0, 0, 0, 0, 2, 1)),
    ),
    Case(
        "range_1d",
        lambda x: mb.range_1d(start=rows_of(x), end=-5, step=-3),
        lambda _: [[2, -1, -4]],
        [X],
    ),
    case("reshape", lambda x: x.reshape(2, 6, 2), SMALL, shape=[0, -1, 2]),
    case("reshape", lambda x: x.reshape(6, 4), SMALL, shape=[-1, 0], opset=17, flexible=()),
    case("reshape", np.reshape, SMALL, shape=Given(ints(4, -1))),
    case(
        "reshape_like",
        lambda x, *_: x.reshape(4, 2, 3),
        SMALL,
        ref_tensors=(Given(X[0, 0]), Given(normal(5, 2, 3))),
        begins=(0, 1),
        ends=(1, 0),
        end_masks=(False, True),
        opset=16,
        flexible=(),
    ),
    case("reverse", lambda x: x[::-1, :, ::-1], SMALL, axes=[0, 2]),
    case("shape", lambda x: np.array(x.shape), X),
    case("split", lambda x: np.split(x, 2, 1), X, num_splits=2, axis=1),
    case("split", lambda x: np.split(x, [1, 3], -1), X, split_sizes=[1, 2, 3], axis=-1),
    case("tile", lambda x: np.tile(x, [2, 1, 3]), SMALL, reps=[2, 1, 3]),
    case("transpose", lambda x: x.transpose(2, 0, 1), SMALL, perm=[-1, 0, 1]),
]
