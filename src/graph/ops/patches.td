def SlidingWindows : GraphOp<"sliding_windows", [Internal, View, OwnGradient]> {
  let summary = "From channels-last data to [batch, output..., kernel..., channels]. All are in range.";
  let arguments = (ins AnyData:$x, IntList:$kernel, IntList:$strides, IntList:$dilations,
                   SizeList:$output);
}

defvar PatchSteps = (ins Default<IntList, "[]">:$strides, Default<SizeList, "[]">:$pads,
                     Default<IntList, "[]">:$dilations, Default<Text, "\"explicit\"">:$padding);

def Im2col : GraphOp<"im2col", [Composite]> {
  let summary = "The windows of [batch, channels, spatial...] as [batch, channels * taps, windows].";
  let description = [{ The options are those of `conv`. }];
  let arguments = !con((ins AnyData:$x, SizeList:$kernel), PatchSteps);
  let options = "Im2colOptions";
}

def Col2im : GraphOp<"col2im", [Composite]> {
  let summary = "The transpose of `im2col`: adds windows up into an image of the spatial `sizes`.";
  let arguments = !con((ins Numbers:$x, SizeList:$sizes, SizeList:$kernel), PatchSteps);
  let options = "Col2imOptions";
}

def LocallyConnected : GraphOp<"locally_connected", [Composite]> {
  let summary = "A `conv` in which each window has weights of its own.";
  let description = [{ The weights are [result's spatial..., out, in, kernel...]. }];
  let arguments = !con((ins Floats:$x, Floats:$weights), PatchSteps,
                       (ins Default<Text, "\"NCHW\"">:$layout));
  let options = "LocallyConnectedOptions";
}

def Stencil : GraphOp<"stencil", [Composite]> {
  let summary = "Slides `weights` over the last axes of x, and reduces each window's products.";
  let description = [{
    `reduction` is "sum", "prod", "max" or "min". The padding's `mode` is "constant", which pads with
    `value`, or "edge", "reflect" or "wrap", as in NumPy. The other options are those of `conv`.
  }];
  let arguments = !con((ins Numbers:$x, Numbers:$weights), PatchSteps,
                       (ins Default<Text, "\"sum\"">:$reduction, Default<Text, "\"constant\"">:$mode,
                        Default<Real, "0.0">:$value));
  let options = "StencilOptions";
}
