"""Resizing and sampling, against SciPy's interpolation at the points that Apple documents."""

import numpy as np
from mil_programs import case, ints
from scipy import ndimage
from single_nodes import Given, floats
from support import normal

X = normal(2, 3, 5, 4)
FREE = {"flexible": (0, 2, 3), "tolerance": 5e-6}
POINTS = {
    "DEFAULT": lambda i, old, new: i * old / new,
    "UNALIGN_CORNERS": lambda i, old, new: (i + 0.5) * old / new - 0.5,
    "STRICT_ALIGN_CORNERS": lambda i, old, new: i * (old - 1) / max(new - 1, 1),
    "ALIGN_CORNERS": lambda i, old, new: (i / (new - 1) if new > 1 else i + 0.5) * (old - 1),
    "OFFSET_CORNERS": lambda i, old, new: (i + 0.5) * max(1, old - 1) / new,
}
PADDINGS = {
    "constant": "grid-constant",
    "border": "nearest",
    "reflection": "mirror",
    "symmetric": "reflect",
}


def read(image, rows, columns, order=1, mode="nearest", fill=0):
    points = np.broadcast_arrays(rows, columns)
    return np.stack(
        [
            ndimage.map_coordinates(plane, points, order=order, mode=mode, cval=fill)
            for plane in image
        ]
    )


def resized(mode, height, width, order=1):
    def expected(x, *_):
        rows = POINTS[mode](np.arange(height), x.shape[2], height)
        columns = POINTS[mode](np.arange(width), x.shape[3], width)
        return np.stack([read(image, rows[:, None], columns, order) for image in x])

    return expected


def resize_bilinear(mode, height, width):
    sizes = {"target_size_height": height, "target_size_width": width}
    return case(
        "resize_bilinear", resized(mode, height, width), X, sampling_mode=mode, **sizes | FREE
    )


def upsample(op, expected, **options):
    return case(op, expected, X, scale_factor_height=1.7, scale_factor_width=2.0, **FREE | options)


def resample(sampling, padding, coordinates_mode, align_corners):
    grid = normal(2, 3, 6, 2) * (4 if coordinates_mode == "unnormalized" else 1)

    def in_pixels(share, size):
        if coordinates_mode == "unnormalized":
            return share
        share = share if coordinates_mode == "normalized_zero_to_one" else (share + 1) / 2
        return share * (size - 1) if align_corners else share * size - 0.5

    def expected(x, grid):
        how = int(sampling == "bilinear"), PADDINGS[padding], 1.5
        rows, columns = in_pixels(grid[..., 1], 5), in_pixels(grid[..., 0], 4)
        return np.stack([read(*each, *how) for each in zip(x, rows, columns, strict=True)])

    return case(
        "resample",
        expected,
        X,
        coordinates=Given(grid),
        sampling_mode=sampling,
        padding_mode=padding,
        padding_value=1.5,
        coordinates_mode=coordinates_mode,
        align_corners=align_corners,
        flexible=(2, 3),
        tolerance=5e-6,
    )


def transformed(x, matrices):
    (a, b, c, d, e, f), (rows, columns) = matrices[0], np.mgrid[-1:1:3j, -1:1:6j]
    points = (d * columns + e * rows + f + 1) * 2, (a * columns + b * rows + c + 1) * 1.5
    return np.stack([read(image, *points, mode="grid-constant") for image in x])


# Top, left, bottom and right, in pixels.
BOXES = floats([0, 1, 4, 3], [1.5, 0.5, 3, 2])
CROP = {"target_height": 3, "target_width": 2, "flexible": (2, 3), "tolerance": 5e-6}


def crops(images, mode="STRICT_ALIGN_CORNERS"):
    def crop(image, top, left, bottom, right):
        rows = top + POINTS[mode](np.arange(3), bottom - top + 1, 3)
        return read(image, rows[:, None], left + POINTS[mode](np.arange(2), right - left + 1, 2))

    return np.stack([crop(image, *box) for image, box in zip(images, BOXES, strict=True)])


def centred(boxes):
    """Normalized, and with x first."""
    corners = boxes[:, [1, 0, 3, 2]] / floats(3, 4, 3, 4)
    return np.hstack([(corners[:, :2] + corners[:, 2:]) / 2, corners[:, 2:] - corners[:, :2]])


CASES = [
    *(resize_bilinear(mode, 8, 3) for mode in POINTS),
    *(resize_bilinear(mode, 1, 7) for mode in ["ALIGN_CORNERS", "STRICT_ALIGN_CORNERS"]),
    *(
        case(
            "resize",
            resized(mode, 7, 9),
            X,
            shape=Given(ints(7, 9)),
            resized_dims=np.uint32(2),
            sampling_mode=mode,
            opset=17,
            **FREE,
        )
        for mode in POINTS
    ),
    case(
        "resize",
        resized("UNALIGN_CORNERS", 5, 7, 0),
        X[..., :3],
        shape=[0, 7],
        resized_dims=np.uint32(2),
        interpolation_mode="NEAREST_NEIGHBOR",
        opset=17,
    ),
    case(
        "resize_nearest_neighbor",
        resized("UNALIGN_CORNERS", 3, 12, 0),
        X,
        target_size_height=3,
        target_size_width=12,
        **FREE,
    ),
    upsample("upsample_bilinear", resized("STRICT_ALIGN_CORNERS", 8, 8)),
    upsample("upsample_bilinear", resized("UNALIGN_CORNERS", 8, 8), align_corners=False),
    upsample(
        "upsample_bilinear",
        resized("DEFAULT", 8, 8),
        align_corners=False,
        half_pixel_centers=False,
        opset=16,
    ),
    upsample("upsample_nearest_neighbor", lambda x: x[:, :, np.arange(8) * 5 // 8].repeat(2, 3)),
    resample("bilinear", "constant", "normalized_minus_one_to_one", False),
    resample("bilinear", "border", "normalized_zero_to_one", True),
    resample("bilinear", "reflection", "unnormalized", False),
    resample("bilinear", "symmetric", "normalized_minus_one_to_one", True),
    resample("nearest", "constant", "normalized_zero_to_one", False),
    case(
        "affine",
        transformed,
        X,
        transform_matrix=Given(floats([0.9, 0.3, 0.1, -0.4, 1.1, -0.2])),
        output_height=3,
        output_width=6,
        sampling_mode="bilinear",
        padding_mode="constant",
        padding_value=0.0,
        coordinates_mode="normalized_minus_one_to_one",
        align_corners=True,
        **FREE,
    ),
    case(
        "crop_resize",
        lambda x, _: crops(x[[0, 0]])[:, None],
        X[:1],
        roi=Given(np.hstack([floats([0], [0]), BOXES]).reshape(2, 1, 5, 1, 1)),
        sampling_mode="STRICT_ALIGN_CORNERS",
        **CROP,
    ),
    case(
        "crop_resize",
        lambda x, _, images: crops(x[images], "OFFSET_CORNERS"),
        X,
        boxes=Given(centred(BOXES)),
        box_indices=Given(ints(1, 1)),
        normalized_coordinates=True,
        box_coordinate_mode="CENTER_SIZE_WIDTH_FIRST",
        sampling_mode="OFFSET_CORNERS",
        opset=17,
        **CROP,
    ),
]
