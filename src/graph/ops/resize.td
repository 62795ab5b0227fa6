defvar ResizeForm = (ins Default<IntList, "[]">:$axes,
                     Default<Text, "\"linear\"">:$mode,
                     Default<Text, "\"half_pixel\"">:$coordinates,
                     Default<Text, "\"round_prefer_floor\"">:$rounding,
                     Default<Flag, "false">:$antialias, Default<Flag, "false">:$exclude_outside,
                     Default<Real, "-0.75">:$cubic_coefficient);

def Resize : GraphOp<"resize", [Composite]> {
  let summary = "Interpolates x to the given `sizes` along `axes`; by default, along the last ones.";
  let description = [{
    `mode` is "nearest", "linear" or "cubic". With s the new size over the old, result i reads at:
    (i + 0.5) / s - 0.5 for the `coordinates` "half_pixel"; the same, but 0 for a lone result, for
    "pytorch_half_pixel"; (i + 0.5) / s for "tf_half_pixel_for_nn"; i / s for "asymmetric"; and even
    steps from the first pixel to the last for "align_corners". "nearest" takes the `rounding`
    "floor", "ceil", "round_prefer_floor" or "round_prefer_ceil". For the other modes, `antialias`
    widens the filter by 1 / s when shrinking; pixels beyond an edge repeat it, or with
    `exclude_outside` do not count; and integers are rounded to the nearest.
  }];
  let arguments = !con((ins AnyData:$x, SizeList:$sizes), ResizeForm);
  let options = "ResizeOptions";
}

def Resample : GraphOp<"resample", [Composite]> {
  let summary = "A `resize` whose `scales`, one for each axis, need not be the ratios of the sizes.";
  let description = [{
    It also has the coordinates "half_pixel_symmetric", and "tf_crop_and_resize" for a `region`: each
    axis's start and then each one's end, from 0 to 1. Outside the data lies `fill`. The rounding
    "ceil_if_shrinking" is otherwise "floor".
  }];
  let arguments = !con((ins AnyData:$x, Maybe<Mixed>:$scales, Maybe<Mixed>:$region,
                        Default<SizeList, "[]">:$sizes), ResizeForm,
                       (ins Default<Real, "0.0">:$fill));
  let options = "ResampleOptions";
}

def FromPixels : GraphOp<"from_pixels", [Composite]> {
  let summary = "Turns uint8 [..., height, width, channels] into float [..., channels, height, width].";
  let description = [{
    `source` names the buffer's channels by a letter each, such as "BGRA", and `target` those of the
    result. That is pixel * scale + bias, where both are scalars or have an entry for each target
    channel. It has their type, or else float32.
  }];
  let arguments = (ins Mixed:$pixels, Maybe<Floats>:$scale, Maybe<Floats>:$bias,
                   Default<Text, "\"RGB\"">:$source, Default<Text, "\"RGB\"">:$target);
}
