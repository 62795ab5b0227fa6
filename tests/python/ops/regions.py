import numpy as np
from harness import Case, Refusal
from ops.window import IMAGE, by_onnxruntime
from scipy import ndimage
from support import normal

import sartor as s

# Inside, over each edge, tiny, inside out, and wholly outside.
BOXES = np.array(
    [
        [2.2, 1.1, 17.3, 12.4],
        [-7.1, -5.3, 30.9, 21.2],
        [5, 7, 5.4, 7.2],
        [14.3, 9.1, 3.2, 2.4],
        [40, 40, 50, 45],
    ],
    np.float32,
)
ARRAYS = [normal(2, 9, 8, 11), BOXES, np.array([1, 0, 0, 1, 0])]


def crops(x, boxes, images, sizes, order):
    def crop(plane, box):
        lines = [
            (np.linspace(box[i], box[i + 2], n) if n > 1 else (box[[i]] + box[i + 2]) / 2)
            * (plane.shape[i] - 1)
            for i, n in enumerate(sizes)
        ]
        return ndimage.map_coordinates(
            plane, np.meshgrid(*lines, indexing="ij"), order=order, cval=7
        )

    return [[[crop(plane, box) for plane in x[i]] for box, i in zip(boxes, images, strict=True)]]


def crop_and_resize(sizes, mode, order):
    return Case(
        f"crop_and_resize {sizes} {mode}",
        lambda *x: s.crop_and_resize(*x, sizes, mode, fill=7),
        lambda *x: crops(*x, sizes, order),
        [ARRAYS[0], np.vstack([BOXES[:4] / 19, np.float32([0.3, 0, 1, 1])]), ARRAYS[2]],
    )


def roi_align(samples, mode, half_pixel):
    return Case(
        f"roi_align {samples} {mode} {half_pixel}",
        lambda *x: s.roi_align(*x, [3, 2], 0.5, samples, mode, half_pixel),
        lambda *x: by_onnxruntime(
            "RoiAlign",
            x,
            output_height=3,
            output_width=2,
            spatial_scale=0.5,
            sampling_ratio=samples,
            mode={"average": "avg"}.get(mode, mode),
            coordinate_transformation_mode="half_pixel" if half_pixel else "output_half_pixel",
        ),
        ARRAYS,
    )


CANCELLING = ("crop_and_resize", "roi_align")
CASES = [
    crop_and_resize([4, 5], "linear", 1),
    crop_and_resize([1, 6], "nearest", 0),
    roi_align(2, "average", False),
    roi_align(0, "average", True),
    roi_align(0, "max", False),
    Case(
        "roi_pool",
        lambda *x: s.roi_pool(*x, [3, 2], 0.5),
        lambda x, boxes, images: by_onnxruntime(
            "MaxRoiPool",
            [x, np.column_stack([images, boxes])],
            pooled_shape=[3, 2],
            spatial_scale=0.5,
        ),
        ARRAYS,
    ),
]

GOOD = [IMAGE, [3, 4], ([3], "int32")]
REFUSALS = [
    Refusal(lambda *x: s.roi_pool(*x, [2, 2]), [[4, 5, 5], *GOOD[1:]], "x must have rank 4"),
    Refusal(
        lambda *x: s.roi_pool(*x, [2, 2]), [*GOOD[:2], ([], "int32")], "batch_indices must have"
    ),
    Refusal(lambda *x: s.roi_pool(*x, [2, 2]), [IMAGE, [3, 5], GOOD[2]], "of boxes (5) must be 4"),
    Refusal(lambda *x: s.roi_pool(*x, [2]), GOOD, "sizes must have 2 entries"),
    Refusal(lambda *x: s.roi_pool(*x, [2, 0]), GOOD, "size must be 1 or more, got 0"),
    Refusal(lambda *x: s.roi_align(*x, [2, 2], samples=-1), GOOD, "samples must be from 0"),
    Refusal(lambda *x: s.roi_align(*x, [2, 2], mode="min"), GOOD, "one of average, max"),
    Refusal(lambda *x: s.crop_and_resize(*x, [2, 2], "cubic"), GOOD, "one of nearest, linear,"),
]
