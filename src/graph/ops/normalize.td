def Standardize : GraphOp<"standardize", [Internal, Composite]> {
  let summary = "(x - mean) / sqrt(variance + epsilon) along the last axis.";
  let arguments = (ins Floats:$x, Real:$epsilon);
}

def LayerNorm : GraphOp<"layer_norm", [Composite]> {
  let summary = "Normalises over `axis` and all later axes, then scales and shifts.";
  let arguments = (ins Floats:$x, Maybe<Floats>:$scale, Maybe<Floats>:$bias,
                   Default<Int, "-1">:$axis, Default<Real, "1e-5">:$epsilon);
}

def BatchNorm : GraphOp<"batch_norm", [Composite]> {
  let summary = "Normalises each channel, along `axis`, by given statistics.";
  let arguments = (ins Floats:$x, Floats:$scale, Floats:$bias, Floats:$mean, Floats:$variance,
                   Default<Int, "1">:$axis, Default<Real, "1e-5">:$epsilon);
}
