import numpy as np
from harness import Case, Refusal
from ops.window import IMAGE, by_onnxruntime
from scipy import ndimage
from support import normal

import sartor as s


def grid_sample(data, points, mode, padding, align_corners):
    attributes = {"mode": mode, "padding_mode": padding, "align_corners": align_corners}
    return Case(
        f"grid_sample {data} {mode} {padding} {align_corners}",
        lambda x, grid: s.grid_sample(x, grid, mode, padding, align_corners),
        lambda *x: by_onnxruntime("GridSample", x, **attributes),
        [normal(*data), normal(data[0], *points, len(points))],
        tolerance=1e-5,  # ONNX Runtime's float32 coordinates are this far off.
    )


def affine_grid(sizes, align_corners):
    return Case(
        f"affine_grid {sizes}",
        lambda theta: s.affine_grid(theta, sizes, align_corners),
        lambda theta: by_onnxruntime(
            "AffineGrid", [theta, np.array([2, 1, *sizes])], align_corners=align_corners
        ),
        [normal(2, len(sizes), len(sizes) + 1)],
    )


def along_a_line(x, grid):
    points = (grid.reshape(1, -1) + 1) / 2 * (x.size - 1)
    line = ndimage.map_coordinates(x.ravel(), points, np.float64, order=1, mode="nearest")
    return line.astype(x.dtype)[None, None]


CANCELLING = ("affine_grid", "grid_sample")
CASES = [
    grid_sample((2, 9, 5, 6), (4, 7), "linear", "zeros", False),
    grid_sample((2, 1, 5, 6), (3, 9), "cubic", "reflection", True),
    grid_sample((1, 3, 3, 4, 5), (2, 3, 4), "nearest", "zeros", True),
    Case(
        "grid_sample of integers",
        lambda x, grid: s.grid_sample(x, grid, padding="border", align_corners=True),
        along_a_line,
        [np.array([[[-90, 17, 4, 300]]], np.int32), normal(1, 9, 1, dtype="float64")],
    ),
    affine_grid([4, 5], False),
    affine_grid([2, 3, 4], True),
]

GRID = [1, 3, 3, 2]
REFUSALS = [
    Refusal(lambda *x: s.grid_sample(*x, "area"), [IMAGE, GRID], 'cubic, got "area"'),
    Refusal(lambda *x: s.grid_sample(*x, padding="wrap"), [IMAGE, GRID], "padding must be one of"),
    Refusal(s.grid_sample, [IMAGE, (GRID, "int32")], "the grid must hold floats and have rank 4"),
    Refusal(s.grid_sample, [IMAGE, [1, 3, 3, 3]], "axis 3 of the grid (3) must be 2"),
    Refusal(s.grid_sample, [[1] * 11, [1] * 11], "8 spatial axes at most"),
    Refusal(lambda theta: s.affine_grid(theta, [2, 2]), [[2, 3]], "expected matrices of rank 3"),
    Refusal(lambda theta: s.affine_grid(theta, [2, 2]), [[1, 3, 3]], "of theta (3) must be 2"),
]
