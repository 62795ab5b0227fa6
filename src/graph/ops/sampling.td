def GridSample : GraphOp<"grid_sample", [Composite]> {
  let summary = "Reads [batch, channels, spatial...] at the points of a [batch, ..., axes] grid.";
  let description = [{
    A point lists the last axis first. -1 and 1 are the image's outer edges, or with `align_corners`
    the centres of its outer pixels. `mode` is "nearest", "linear" or "cubic", and `padding` is
    "zeros", "border" or "reflection". Integers are rounded towards zero.
  }];
  let arguments = (ins AnyData:$x, Mixed:$grid, Default<Text, "\"linear\"">:$mode,
                   Default<Text, "\"zeros\"">:$padding, Default<Flag, "false">:$align_corners);
}

def AffineGrid : GraphOp<"affine_grid", [Composite]> {
  let summary = "The grid for `grid_sample` that [batch, axes, axes + 1] matrices map pixels to.";
  let description = [{ `sizes` are the spatial ones, and the result is [batch, sizes..., axes]. }];
  let arguments = (ins Floats:$theta, SizeList:$sizes, Default<Flag, "false">:$align_corners);
}
