import numpy as np
from harness import Case, Refusal
from numpy.lib.stride_tricks import sliding_window_view
from ops.window import IMAGE, by_onnxruntime
from scipy import ndimage
from support import integers, normal

import sartor as s

STEPS = {"strides": [2, 1], "pads": [1, 0, 0, 2], "dilations": [1, 2]}


def windows(x):
    """[batch, channels, rows, columns, 3, 2], for a kernel of 3 by 2 that moves by STEPS."""
    padded = np.pad(x, [(0, 0), (0, 0), (1, 0), (0, 2)])
    return sliding_window_view(padded, (3, 3), (2, 3))[:, :, ::2, :, :, ::2]


def folding(name, sizes, kernel, windows, **steps):
    return Case(
        f"col2im {name}",
        lambda x: s.col2im(x, sizes, kernel, **steps),
        lambda x: by_onnxruntime("Col2Im", [x, np.array(sizes), np.array(kernel)], **steps),
        [normal(2, 18, windows)],
    )


CANCELLING = ("col2im", "locally_connected", "stencil")
CASES = [
    Case(
        "im2col",
        lambda x: s.im2col(x, [3, 2], **STEPS),
        lambda x: windows(x).transpose(0, 1, 4, 5, 2, 3).reshape(2, 18, -1),
        [integers("int16", 2, 3, 7, 5)],
    ),
    Case(
        "col2im",
        lambda x: s.col2im(x, [7, 5], [3, 2], **STEPS),
        lambda x: by_onnxruntime("Col2Im", [x, np.array([7, 5]), np.array([3, 2])], **STEPS),
        [normal(2, 18, 15)],
    ),
    folding("by single pixels", [7, 5], [3, 2], 40, pads=[3, 0, 0, 2], dilations=[1, 2]),
    folding("of tiles", [7, 5], [3, 2], 6, pads=[1, 0, 0, 2], strides=[3, 2]),
    Case(
        "locally_connected",
        lambda x, w: s.locally_connected(x, w, **STEPS),
        lambda x, w: np.einsum("nihwkl,hwoikl->nohw", windows(x), w),
        [normal(2, 3, 7, 5), normal(3, 5, 4, 3, 3, 2)],
    ),
    Case(
        "stencil",
        lambda x, w: s.stencil(x, w, padding="same_lower", mode="reflect"),
        lambda x, w: ndimage.correlate(x, w[None], mode="mirror"),
        [normal(2, 6, 9), normal(3, 4)],
    ),
    Case(
        "stencil by max",
        lambda x, w: s.stencil(x, w, pads=[2, 0], reduction="max", value=7),
        lambda x, w: (sliding_window_view(np.pad(x, (2, 0), constant_values=7), 3) * w).max(1),
        [np.arange(-9, 12, dtype=np.int32), np.array([2, -1, 3], np.int32)],
    ),
]

REFUSALS = [
    Refusal(lambda x: s.im2col(x, [2]), [IMAGE], "spatial sizes [5, 5], got [2]"),
    Refusal(lambda x: s.col2im(x, [4], [2]), [IMAGE], "the columns must have rank 3"),
    Refusal(lambda x: s.col2im(x, [], []), [[1, 2, 3]], "one spatial size or more"),
    Refusal(lambda x: s.col2im(x, [4], [2]), [[1, 3, 3]], "rows (3) must be a multiple"),
    Refusal(lambda x: s.col2im(x, [4], [2]), [[1, 2, 4]], "columns (4) must equal the windows (3)"),
    Refusal(s.locally_connected, [IMAGE, IMAGE], "the weights must have rank 6"),
    Refusal(s.locally_connected, [IMAGE, [5, 5, 1, 4, 1, 2]], "of the weights (5) must be 4"),
    Refusal(s.stencil, [[5], [2, 2]], "a rank from 1 to 1"),
    Refusal(lambda *x: s.stencil(*x, reduction="mean"), [[5], [2]], "reduction must be one of sum"),
    Refusal(lambda *x: s.stencil(*x, mode="mirror"), [[5], [2]], "mode must be one of constant"),
]
