import numpy as np
import pytest
from single_nodes import (
    Given,
    check_node,
    floats,
    node_error,
    run_reference,
    run_sartor,
    single_node,
)
from support import assert_close, make_model, node, normal, run_onnxruntime

import sartor

IMAGE = normal(2, 3, 10, 7)
NOTHING = floats()


def test_early_resizing():
    check_node("Upsample", 7, [IMAGE], scales=[1.0, 1.0, 2.0, 1.7], mode="linear")
    check_node("Upsample", 9, [IMAGE > 0, floats(1, 1, 2, 3)], engine=repeated)
    check_node("Resize", 10, [IMAGE, Given(floats(1, 1, 0.7, 2.4))])


def repeated(_, inputs):
    return [inputs["x0"].repeat(2, 2).repeat(3, 3)]


@pytest.mark.parametrize("rounding", ["floor", "round_prefer_ceil"])
def test_resize_with_empty_inputs(rounding):
    mode = {"coordinate_transformation_mode": "tf_half_pixel_for_nn", "nearest_mode": rounding}
    check_node("Resize", 11, [IMAGE, NOTHING, NOTHING, Given([2, 3, 5, 16])], **mode)


def test_resize_by_an_inexact_scale():
    check_node("Resize", 19, [IMAGE, None, floats(1, 1, 0.7, 0.45)], mode="cubic", antialias=1)


def test_resize_of_a_region():
    mode = {"coordinate_transformation_mode": "tf_crop_and_resize", "extrapolation_value": 3.0}
    region = floats(0, 0, -0.2, 0.9, 1, 1, 0.8, 0.15)
    check_node(
        "Resize",
        13,
        [IMAGE, region, floats(1, 1, 1, 1.5)],
        mode="linear",
        engine=run_reference,
        **mode,
    )


def test_resize_that_keeps_the_aspect_ratio():
    options = {"axes": [2, 3], "keep_aspect_ratio_policy": "not_larger", "mode": "linear"}
    check_node("Resize", 18, [IMAGE, None, None, [6, 9]], **options)


def test_exact_scales_give_size_expressions():
    model, _ = single_node("Resize", 13, [IMAGE, None, floats(1, 1, 2, 0.5)])
    graph = sartor.load(model.SerializeToString())
    batch, channels, height, width = graph.inputs["x0"].shape
    assert graph.outputs["y0"].shape == (batch, channels, height * 2, width // 2)


def test_computed_scales_keep_the_channels():
    nodes = [node("Concat", "ones ratios", "scales", axis=0), node("Upsample", "x scales")]
    model = make_model(
        nodes, {"x": [2, 3, 10, 7], "ratios": [2]}, weights={"ones": floats(1, 1)}, opset=9
    )
    assert sartor.load(model.SerializeToString()).outputs["y"].shape[:2] == (2, 3)
    inputs = {"x": IMAGE, "ratios": floats(1.5, 2)}
    assert_close(run_sartor(model, inputs)[0], run_onnxruntime(model, inputs)[0])


def test_one_sample_does_not_leak_into_another():
    x = np.stack([normal(4), floats(np.nan, np.inf, 0, 1)])
    (y,) = run_sartor(*single_node("Resize", 13, [x, None, None, Given([2, 8])], mode="linear"))
    assert np.isfinite(y[0]).all()


def test_grid_sample_with_its_first_names():
    grid = Given(normal(2, 4, 5, 2))
    check_node(
        "GridSample", 16, [IMAGE, grid], mode="bicubic", padding_mode="border", tolerance=1e-5
    )


@pytest.mark.parametrize("count", [0, 3])
def test_regions(count):
    boxes = floats(0, 0, 6, 9, 1.5, 2, 3, 8.5, -3, 4, 9, 5).reshape(3, 4)[:count]
    images = np.array([1, 0, 1])[:count]
    check_node("RoiAlign", 10, [IMAGE, Given(boxes), Given(images)], output_height=2)
    rois = np.column_stack([np.float32(images), boxes])
    check_node("MaxRoiPool", 7, [IMAGE, Given(rois)], pooled_shape=[2, 3])


def test_centre_crop_and_pad():
    check_node(
        "CenterCropPad", 18, [IMAGE, Given([12, 3], np.int32)], axes=[-1, 2], engine=run_reference
    )


@pytest.mark.parametrize(
    ("op", "operands", "attributes", "message"),
    [
        ("Resize", [], {}, "expected scales or sizes, got neither"),
        (
            "Resize",
            [None, floats(1, 1, 2, 2), [2, 3, 4, 4]],
            {},
            "0 scales beside the sizes, got 4",
        ),
        ("Resize", [None, floats(2, 2)], {}, "scales must be 4 floats, got float32[2]"),
        ("Resize", [None, floats(1, 1, 0, 2)], {}, "scales must be above 0"),
        ("Resize", [None, Given(floats(1, 1, -1, 2))], {}, "got -10"),
        ("Resize", [None, Given(floats(1, 1, np.nan, 2))], {}, "got -1"),
        ("Resize", [None, None, [4, 4]], {}, "sizes must have 4 entries"),
        ("Resize", [None, None, [4]], {"axes": [4]}, "got 4"),
        ("GridSample", [normal(2, 1, 1, 2)], {"mode": "bilinear"}, 'got "bilinear"'),
        ("AffineGrid", [[1, 2, 3]], {}, "size must have 4 or 5 entries"),
        ("RoiAlign", [normal(1, 4), [2]], {}, "index 2 is out of range"),
        ("MaxRoiPool", [normal(1, 4)], {"pooled_shape": [1, 1]}, "region (4) must be 5"),
        ("CenterCropPad", [[-1]], {"axes": [0]}, "0 or more, got -1"),
    ],
)
def test_bad_images(op, operands, attributes, message):
    assert message in node_error(op, 20, [IMAGE, *operands], **attributes)
