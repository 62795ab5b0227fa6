def LayerNormCore : GraphOp<"layer_norm_core", [Internal, Composite, OwnGradient]> {
  let summary = "(x - mean) / sqrt(variance + epsilon) along the last axis.";
  let arguments = (ins Floats:$x, Real:$epsilon);
}

def RmsNormCore : GraphOp<"rms_norm_core", [Internal, Composite]> {
  let summary = "x / sqrt(mean(x^2) + epsilon) along the last axis.";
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

def NormalizeBatch : GraphOp<"normalize_batch", [Internal, Composite, OwnGradient]> {
  let summary = "Standardizes x over `axes`, then scales and shifts it. Both have size 1 there.";
  let arguments = (ins Floats:$x, Floats:$scale, Floats:$bias, IntList:$axes, Real:$epsilon);
}
def BatchNormTraining : GraphOp<"batch_norm_training", [Composite]> {
  let summary = "`batch_norm` by the batch's own statistics, and then the next `mean` and `variance`.";
  let description = [{
    Those running statistics move the share `momentum` of the way to the batch's. For them, the
    variance is the unbiased one. A channel needs two values or more.
  }];
  let arguments = (ins Floats:$x, Floats:$scale, Floats:$bias, Floats:$mean, Floats:$variance,
                   Default<Int, "1">:$axis, Default<Real, "1e-5">:$epsilon,
                   Default<Real, "0.1">:$momentum);
  let results = (outs Many<Mixed>:$results);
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

def LayerNormBackward : GraphOp<"layer_norm_backward", [Composite]> {
  let summary = "The gradients of x, the scale and the bias of `layer_norm`, from dy, its result's.";
  let description = [{ The scale and both its gradients have the shape of the normalised axes. }];
  let arguments = (ins Floats:$x, Floats:$dy, Maybe<Floats>:$scale, Default<Int, "-1">:$axis,
                   Default<Real, "1e-5">:$epsilon);
  let results = (outs Many<Mixed>:$gradients);
}

def LocalResponseNorm : GraphOp<"local_response_norm", [Composite]> {
  let summary = "x / (bias + alpha * m)^beta, for the mean square m of `size` neighbours on `axis`.";
  let description = [{
    Those beyond the ends count as zeros. An even size has one more after the element than before.
  }];
  let arguments = (ins Floats:$x, Int:$size, Default<Real, "1e-4">:$alpha,
                   Default<Real, "0.75">:$beta, Default<Real, "1.0">:$bias, Default<Int, "1">:$axis);
}

def GlobalResponseNorm : GraphOp<"global_response_norm", [Composite]> {
  let summary = "x / sqrt(bias + the sum of squares along `axis`).";
  let arguments = (ins Floats:$x, Real:$bias, Default<Int, "1">:$axis);
}

def LpNormalize : GraphOp<"lp_normalize", [Composite]> {
  let summary = "Divides by the L2 or L1 norm over some axes, or by epsilon where that is larger.";
  let description = [{ `p` is 2 or 1. Zeros stay zeros, and no square overflows. }];
  let arguments = (ins Floats:$x, Default<AxisSet, "-1">:$axis, Default<Int, "2">:$p,
                   Default<Real, "0.0">:$epsilon);
}

def MeanVarianceNormalize : GraphOp<"mean_variance_normalize", [Composite]> {
  let summary = "(x - mean) / (sqrt(variance) + epsilon) over some axes; by default, over all.";
  let arguments = (ins Floats:$x, Default<AxisSet, "null">:$axis, Default<Real, "1e-9">:$epsilon);
}

def ScaleShift : Pointwise<"scale_shift", "x * scale + shift.", [Composite]> {
  let arguments = (ins Numbers:$x, Numbers:$scale, Numbers:$shift);
}

def BiasAdd : GraphOp<"bias_add", [Composite]> {
  let summary = "Adds an entry of a vector to each channel, along `axis`.";
  let arguments = (ins Numbers:$x, Numbers:$bias, Default<Int, "1">:$axis);
}
