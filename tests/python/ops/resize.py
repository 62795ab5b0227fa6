import numpy as np
from harness import Case, Refusal
from onnx import helper
from onnx.reference import ReferenceEvaluator
from ops.window import IMAGE, SAME, by_onnxruntime
from support import integers, make_model, normal

import sartor as s

ATTRIBUTES = {
    "coordinates": "coordinate_transformation_mode",
    "rounding": "nearest_mode",
    "cubic_coefficient": "cubic_coeff_a",
}


def by_reference(x, sizes, **options):
    defaults = {"mode": "linear", "axes": list(range(-len(sizes), 0))}
    attributes = {ATTRIBUTES.get(name, name): v for name, v in (defaults | options).items()}
    resize = helper.make_node("Resize", ["x", "", "", "sizes"], ["y"], **attributes)
    model = make_model([resize], {"x": (list(x.shape), x.dtype)}, weights={"sizes": sizes})
    return ReferenceEvaluator(model).run(None, {"x": x})[0]


def resize(x, sizes, **options):
    return Case(
        f"resize {x.dtype} {x.shape} {sizes} {options}",
        lambda x: s.resize(x, sizes, **options),
        lambda x: by_reference(x, sizes, **options),
        [x],
    )


def decoder(convolve, enlarge, x, w):
    """Between convolutions, the data has its channels last."""
    y = enlarge(convolve(x, w), [8, 6], mode="nearest")
    return convolve(enlarge(y, [11, 12]), w)


CANCELLING = ("from_pixels", "resize")
CASES = [
    Case(
        "resample",
        lambda x, scales: s.resample(
            x, scales, sizes=[7], mode="nearest", coordinates="asymmetric", rounding="floor"
        ),
        lambda x, scales: x[:, (np.arange(7) / scales).astype(int)],
        [normal(2, 5), np.float32([1.5])],
    ),
    resize(normal(2, 3, 5, 9), [10, 18]),
    resize(normal(2, 7, 9, 3), [1, 20], axes=[2, 1], coordinates="pytorch_half_pixel"),
    resize(normal(3, 4, 5, dtype="float64"), [5, 2, 9], coordinates="align_corners"),
    resize(normal(6, 19), [13, 8], mode="cubic", exclude_outside=True, cubic_coefficient=-0.5),
    resize(normal(2, 40, 9), [7, 12], antialias=True),
    resize(normal(2, 23), [9], mode="cubic", antialias=True, exclude_outside=True),
    resize(integers("uint8", 2, 9), [25], mode="cubic"),
    resize(
        integers("int16", 4, 6), [8, 4], mode="nearest", rounding="ceil", coordinates="asymmetric"
    ),
    *(
        resize(
            normal(2, 3, 19), [9, 38], mode="nearest", coordinates=coordinates, rounding=rounding
        )
        for coordinates in ["half_pixel", "pytorch_half_pixel", "asymmetric", "align_corners"]
        for rounding in ["floor", "round_prefer_floor", "round_prefer_ceil"]
    ),
    resize(normal(5, 2, 41, 7), [3, 20, 9], axes=[0, 2, 3], mode="nearest"),
    resize(normal(3, 4), [0]),
    Case(
        "resize keeps an infinity in its place",
        lambda x: s.resize(x, [5], coordinates="align_corners"),
        lambda x: np.array([1, 1.5, 2, np.inf, np.inf]),
        [np.array([1, 2, np.inf], np.float32)],
    ),
    Case(
        "resize between convolutions",
        lambda *x: decoder(lambda *v: s.conv(*v, **SAME), s.resize, *x),
        lambda *x: decoder(lambda *v: by_onnxruntime("Conv", v, **SAME), by_reference, *x),
        [normal(2, 9, 4, 3), normal(9, 9, 3, 3)],
        fixed=(1,),
    ),
    Case(
        "from_pixels",
        lambda x, bias: s.from_pixels(x, 1 / 255, bias, "BGRA", "RGB"),
        lambda x, bias: np.moveaxis(x[..., 2::-1] / 255 + bias, -1, 1),
        [integers("uint8", 2, 5, 7, 4), normal(3)],
    ),
    Case(
        "from_pixels as they are",
        s.from_pixels,
        lambda x: np.moveaxis(x, -1, 0).astype(np.float32),
        [integers("uint8", 4, 9, 3)],
    ),
]

PIXELS = ([4, 4, 3], "uint8")
REFUSALS = [
    *(
        Refusal(lambda x, options=options: s.resize(x, [2, 2], **options), [IMAGE], message)
        for options, message in [
            ({"axes": [1]}, "axes must have 2 entries"),
            ({"axes": [3, -1]}, "axes must not repeat, got [3, -1]"),
            ({"mode": "area"}, "mode must be one of nearest, linear, cubic"),
            ({"coordinates": "tf_crop_and_resize"}, "coordinates must be one of"),
            ({"rounding": "even"}, "rounding must be one of"),
        ]
    ),
    Refusal(lambda x: s.resize(x, [2, 2]), [[3]], "sizes may have 1 entries at most"),
    Refusal(lambda x: s.resize(x, [-2]), [[3]], "sizes must be 0 or more, got -2"),
    Refusal(lambda x: s.resize(x, [2]), [[0]], "resizing needs an axis of size 1 or more, got 0"),
    Refusal(lambda x: s.resize(x, [2]), [([3], "bool")], "interpolation needs real numbers"),
    Refusal(s.from_pixels, [[4, 4, 3]], "pixels must be uint8"),
    Refusal(lambda x: s.from_pixels(x, source="RGBA"), [PIXELS], "source's letters (4)"),
    Refusal(lambda x: s.from_pixels(x, target="A"), [PIXELS], "must be once in the source"),
    Refusal(s.from_pixels, [PIXELS, [4]], "axis -1 (4) must be 1 or 3"),
]
