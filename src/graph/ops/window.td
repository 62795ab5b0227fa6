// The primitives take channels-last data. Each output's window starts at its index times the stride,
// less `before`; whatever lies outside the data is skipped.

def Convolve : GraphOp<"convolve", [Internal]> {
  let summary = "Convolution of channels-last data with [out, in / groups, kernel...] weights.";
  let arguments = (ins Floats:$x, Floats:$weights, Int:$groups, IntList:$strides,
                   IntList:$dilations, SizeList:$before, SizeList:$output);
}

def Pool : GraphOp<"pool", [Internal]> {
  let summary = "The sum or max of each window of channels-last data.";
  let arguments = (ins Numbers:$x, Text:$kind, IntList:$kernel, IntList:$strides,
                   IntList:$dilations, SizeList:$before, SizeList:$output);
}

defvar Geometry = (ins Default<IntList, "[]">:$strides, Default<SizeList, "[]">:$pads,
                   Default<IntList, "[]">:$dilations);

class Windowed<string mnemonic, string summary_, string options_> : GraphOp<mnemonic, [Composite]> {
  let summary = summary_;
  let description = [{
    The data is [batch, channels, spatial...]. `pads` lists the padding before each spatial axis and
    then after each. By default strides and dilations are 1, and there is no padding.
  }];
  let options = options_;
}

def Conv : Windowed<"conv", "Convolution with [out, in / groups, kernel...] weights.",
                    "ConvOptions"> {
  let arguments = !con((ins Floats:$x, Floats:$weights, Maybe<Floats>:$bias), Geometry,
                       (ins Default<Int, "1">:$groups));
}

def MaxPool : Windowed<"max_pool", "The largest element of each window.", "MaxPoolOptions"> {
  let arguments = !con((ins Numbers:$x, IntList:$kernel), Geometry,
                       (ins Default<Flag, "false">:$ceil_mode));
}

def AveragePool : Windowed<"average_pool", "The mean of each window.", "AveragePoolOptions"> {
  let arguments = !con((ins Floats:$x, IntList:$kernel), Geometry,
                       (ins Default<Flag, "false">:$ceil_mode,
                        Default<Flag, "false">:$count_include_pad));
}

def ConvTranspose : Windowed<"conv_transpose",
                             "Transposed convolution with [in, out / groups, kernel...] weights. "
                             "Its pads crop the result, and `output_padding` extends it.",
                             "ConvTransposeOptions"> {
  let arguments = !con((ins Floats:$x, Floats:$weights, Maybe<Floats>:$bias), Geometry,
                       (ins Default<Int, "1">:$groups, Default<SizeList, "[]">:$output_padding));
}
