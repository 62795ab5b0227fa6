// `pool` is the primitive. Its windows are placed as for `convolve`.
def Pool : GraphOp<"pool", [Internal, OwnGradient]> {
  let summary = "The sum or max of each window of channels-last data.";
  let arguments = (ins Numbers:$x, Combiner:$kind, IntList:$kernel, IntList:$strides,
                   IntList:$dilations, SizeList:$before, SizeList:$output);
}

class Pooling<string mnemonic, GraphTensor t, string summary_, string options_, dag more = (ins)>
    : GraphOp<mnemonic, [Composite]> {
  let summary = summary_;
  let description = [{
    The options are those of `conv`, for any number of spatial axes. `ceil_mode` adds a window that
    overhangs the padded input, unless it would start after the data.
  }];
  let arguments = !con((ins t:$x, IntList:$kernel, Default<IntList, "[]">:$strides,
                        Default<SizeList, "[]">:$pads, Default<IntList, "[]">:$dilations,
                        Default<Flag, "false">:$ceil_mode), more,
                       (ins Default<Text, "\"explicit\"">:$padding,
                        Default<Text, "\"NCHW\"">:$layout));
  let options = options_;
}

def MaxPool : Pooling<"max_pool", Numbers, "The largest element of each window.", "MaxPoolOptions">;

def AveragePool : Pooling<"average_pool", Floats, "The mean of each window.", "AveragePoolOptions",
                          (ins Default<Flag, "false">:$count_include_pad)>;

def LpPool : Pooling<"lp_pool", Floats, "The p-norm of each window; by default, the L2 norm.",
                     "LpPoolOptions", (ins Default<Real, "2.0">:$p)>;

def MaxPoolWithIndices : Pooling<"max_pool_with_indices", Numbers,
                                 "The result of `max_pool`, and where each element came from.",
                                 "MaxPoolWithIndicesOptions"> {
  let description = [{
    An index is int64, and counts through all of x. It is the first such, and a NaN wins. A window
    that holds only padding gives -1.
  }];
  let results = (outs Many<Mixed>:$values_and_indices);
}

def MaxUnpool : GraphOp<"max_unpool", [Composite]> {
  let summary = "Zeros of the given shape, with each element of x at its index into them all.";
  let description = [{ Of equal indices the last wins. An index out of range fails the run. }];
  let arguments = (ins Numbers:$x, Indices:$indices, SizeList:$shape);
}
