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

def RmsNorm : GraphOp<"rms_norm", [Composite]> {
  let summary = "Divides by the root mean square over `axis` and all later axes, then scales.";
  let arguments = (ins Floats:$x, Maybe<Floats>:$scale, Default<Int, "-1">:$axis,
                   Default<Real, "1e-5">:$epsilon);
}

def GroupNorm : GraphOp<"group_norm", [Composite]> {
  let summary = "Normalises each sample's groups of channels, then scales and shifts each channel.";
  let arguments = (ins Floats:$x, Floats:$scale, Floats:$bias, Size:$groups,
                   Default<Real, "1e-5">:$epsilon);
}

def InstanceNorm : GraphOp<"instance_norm", [Composite]> {
  let summary = "Normalises each channel of each sample, then scales and shifts it.";
  let arguments = (ins Floats:$x, Floats:$scale, Floats:$bias, Default<Real, "1e-5">:$epsilon);
}
