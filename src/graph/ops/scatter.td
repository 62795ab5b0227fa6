def ScatterUpdate : GraphOp<"scatter_update", [Internal, OwnGradient]> {
  let summary = "x, into which each update goes at its index along an axis, first to last.";
  let description = [{
    `kind` is "set", or the "sum", "prod", "max" or "min" with what is there. The updates match x
    along the other axes, and the indices broadcast to the updates.
  }];
  let arguments = (ins AnyData:$x, Indices:$indices, AnyData:$updates, Int:$axis, Combiner:$kind);
}

def Scatter : GraphOp<"scatter", [Composite]> {
  let summary = "x with updates at the entries that `take` would pick, to whose shape they broadcast.";
  let description = [{
    `reduction` is "set", "add", "multiply", "min" or "max". Repeated indices apply in order.
    Negative indices count from the end, and one out of range fails the run.
  }];
  let arguments = (ins AnyData:$x, Indices:$indices, AnyData:$updates, Int:$axis,
                   Default<Text, "\"set\"">:$reduction);
}

def ScatterAlongAxis : GraphOp<"scatter_along_axis", [Composite]> {
  let summary = "Like `scatter`, at the elements that `take_along_axis` would pick.";
  let description = [{ The indices broadcast to x along the other axes. }];
  let arguments = (ins AnyData:$x, Indices:$indices, AnyData:$updates, Default<Int, "-1">:$axis,
                   Default<Text, "\"set\"">:$reduction);
}

def ScatterNd : GraphOp<"scatter_nd", [Composite]> {
  let summary = "Like `scatter`, at the parts that `gather_nd` would pick.";
  let arguments = (ins AnyData:$x, Indices:$indices, AnyData:$updates,
                   Default<Text, "\"set\"">:$reduction);
}
