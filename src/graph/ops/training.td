// A placeholder for the backward pass, until src/autodiff builds it.
def Differentiate : GraphOp<"gradients", [Containers]> {
  let summary = "For each tensor of `xs`, the gradient of sum(y * dy). By default dy is 1.";
  let description = [{ See [Training](training.md#gradients). }];
  let arguments = (ins Floats:$y, Many<Mixed>:$xs, Maybe<Floats>:$dy);
  let results = (outs Many<Mixed>:$gradients);
}
def StopGradient : Unary<"stop_gradient", AnyData, "x itself, but no gradient passes back.",
                         [Composite, ZeroGradient]>;
def Reroute : GraphOp<"reroute", [Internal, Composite, OwnGradient]> {
  let summary = "`value` itself, whose gradient goes to `path` instead.";
  let arguments = (ins AnyData:$value, AnyData:$path);
}

def SoftmaxCrossEntropy : GraphOp<"softmax_cross_entropy", [Composite]> {
  let summary = "-log(softmax(logits)) along an axis at each label, reduced over the labels.";
  let description = [{
    The labels are class numbers without that axis, or else probabilities in the logits' shape.
    `reduction` is "mean", "sum" or "none". The label `ignore_index` adds nothing, and is not counted
    in the mean; any other that is no class fails the run. `label_smoothing` spreads that share of
    each label evenly over the classes.
  }];
  let arguments = (ins Floats:$logits, Mixed:$labels, Default<Int, "-1">:$axis,
                   Default<Text, "\"mean\"">:$reduction, Default<Real, "0.0">:$label_smoothing,
                   Default<Int, "-100">:$ignore_index);
  let options = "SoftmaxCrossEntropyOptions";
}
def SquaredError : GraphOp<"squared_error", [Composite]> {
  let summary = "The squares of the differences of two tensors of one shape, reduced over all axes.";
  let description = [{ `reduction` is "mean", "sum" or "none". }];
  let arguments = (ins Floats:$predictions, Floats:$targets, Default<Text, "\"mean\"">:$reduction);
}
def ClipByGlobalNorm : GraphOp<"clip_by_global_norm", [Composite]> {
  let summary = "Scales all tensors by one factor, so that together they have `max_norm` at most.";
  let description = [{ The factor is max_norm / (their L2 norm + 1e-6), where that is below 1. }];
  let arguments = (ins Many<Floats>:$arrays, Real:$max_norm);
  let results = (outs Many<Mixed>:$clipped);
}

def SumOverRanks : GraphOp<"sum_over_ranks", [Internal, RuntimeOp, OwnGradient]> {
  let summary = "The sum of what each MPI rank has for x.";
  let arguments = (ins Numbers:$x);
}
def AllReduce : GraphOp<"all_reduce", [Composite]> {
  let summary = "The sum, or the mean, of what each process that `mpirun` started has for x.";
  let description = [{
    `reduction` is "sum", or for floats "mean". A process on its own gets x. See
    [Training](training.md#several-processes).
  }];
  let arguments = (ins Numbers:$x, Default<Text, "\"sum\"">:$reduction);
}
