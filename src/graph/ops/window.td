// The primitive takes channels-last data. Each output's window starts at its index times the stride,
// less `before`; whatever lies outside the data is skipped.
def Convolve : GraphOp<"convolve", [Internal, OwnGradient]> {
  let summary = "Convolution of channels-last data with [out, in / groups, kernel...] weights.";
  let arguments = (ins Numbers:$x, Numbers:$weights, Int:$groups, IntList:$strides,
                   IntList:$dilations, SizeList:$before, SizeList:$output);
}

defvar ConvSteps = (ins Default<IntList, "[]">:$strides, Default<SizeList, "[]">:$pads,
                    Default<IntList, "[]">:$dilations, Default<Int, "1">:$groups);
defvar ConvForm = (ins Default<Text, "\"explicit\"">:$padding, Default<Text, "\"NCHW\"">:$layout,
                   Default<Text, "\"OIHW\"">:$weight_layout);

def Conv : GraphOp<"conv", [Composite]> {
  let summary = "Convolution over one or more spatial axes.";
  let description = [{
    The `layout` "NCHW" is [batch, channels, spatial...], and "NHWC" has the channels last. The
    `weight_layout` "OIHW" is [out, in / groups, kernel...], and "HWIO" is [kernel..., in / groups,
    out]. By default strides and dilations are 1. With the `padding` "explicit", `pads` lists the
    zeros before each spatial axis and then after each; "valid" has none; "same_upper" and
    "same_lower" give ceil(size / stride) results, and put an odd zero after or before the data.
  }];
  let arguments = !con((ins Numbers:$x, Numbers:$weights, Maybe<Numbers>:$bias), ConvSteps,
                       ConvForm);
  let options = "ConvOptions";
}

def ConvAdd : GraphOp<"conv_add", [Composite]> {
  let summary = "The result of `conv`, plus an `addend` that broadcasts to it.";
  let arguments = !con((ins Floats:$x, Floats:$weights, Floats:$addend, Maybe<Floats>:$bias),
                       ConvSteps, ConvForm);
  let options = "ConvAddOptions";
}

def ConvTranspose : GraphOp<"conv_transpose", [Composite]> {
  let summary = "The transpose of the `conv` that has the same weights and options.";
  let description = [{
    So "OIHW" weights are [in, out / groups, kernel...]. The pads crop the result, and
    `output_padding` extends it. "same_upper" and "same_lower" give size * stride results.
  }];
  let arguments = !con((ins Floats:$x, Floats:$weights, Maybe<Floats>:$bias), ConvSteps,
                       (ins Default<SizeList, "[]">:$output_padding), ConvForm);
  let options = "ConvTransposeOptions";
}

def ConvBackwardWeights : GraphOp<"conv_backward_weights", [Composite]> {
  let summary = "The gradients of the weights and the bias of `conv`, from that of its result, dy.";
  let arguments = !con((ins Floats:$x, Floats:$dy, SizeList:$kernel), ConvSteps, ConvForm);
  let results = (outs Many<Mixed>:$gradients);
  let options = "ConvBackwardWeightsOptions";
}

def DeformConv : GraphOp<"deform_conv", [Composite]> {
  let summary = "A `conv` whose taps are each moved by an offset, and read by linear interpolation.";
  let description = [{
    The layouts are "NCHW" and "OIHW". `offsets` is [batch, offset_groups * taps * spatial axes,
    result's spatial...], in pixels. `mask` scales each tap, and is [batch, offset_groups * taps,
    result's spatial...]. Outside the data lie zeros.
  }];
  let arguments = !con((ins Floats:$x, Floats:$weights, Floats:$offsets, Maybe<Floats>:$bias,
                        Maybe<Floats>:$mask), ConvSteps,
                       (ins Default<Int, "1">:$offset_groups,
                        Default<Text, "\"explicit\"">:$padding));
  let options = "DeformConvOptions";
}
