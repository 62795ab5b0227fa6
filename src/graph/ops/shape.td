def Reshape : GraphOp<"reshape", [View, OwnGradient]> {
  let summary = "The same elements under another shape, in which one size may be -1.";
  let arguments = (ins AnyData:$x, SizeList:$shape);
}

def ReshapeKeeping : GraphOp<"reshape_keeping", [Composite]> {
  let summary = "As reshape, but a size of 0 keeps the size that x has on that axis.";
  let arguments = (ins AnyData:$x, SizeList:$shape);
}

def ReshapeLike : GraphOp<"reshape_like", [Composite]> {
  let summary = "The elements of x under the shape of `like`.";
  let arguments = (ins AnyData:$x, Mixed:$like);
}

def Flatten : GraphOp<"flatten", [Composite]> {
  let summary = "Makes one axis of those from `start_axis` to `end_axis`, both included.";
  let description = [{ A scalar counts as a vector of one element. }];
  let arguments = (ins AnyData:$x, Default<Int, "0">:$start_axis, Default<Int, "-1">:$end_axis);
}

def Transpose : GraphOp<"transpose", [View, OwnGradient]> {
  let summary = "Permutes the axes; by default, reverses them.";
  let arguments = (ins AnyData:$x, Default<AxisSet, "null">:$axes);
}

def BroadcastTo : GraphOp<"broadcast_to", [View, OwnGradient]> {
  let summary = "Repeats x along new leading axes and along its axes of size 1.";
  let arguments = (ins AnyData:$x, SizeList:$shape);
}

def SumTo : GraphOp<"sum_to", [Composite]> {
  let summary = "Sums over the axes along which `shape` broadcasts to the shape of x.";
  let arguments = (ins Numbers:$x, SizeList:$shape);
}

def Squeeze : GraphOp<"squeeze", [Composite]> {
  let summary = "Removes axes of size 1; by default, all of them.";
  let arguments = (ins AnyData:$x, Default<AxisSet, "null">:$axis);
}

def ExpandDims : GraphOp<"expand_dims", [Composite]> {
  let summary = "Inserts axes of size 1, at positions counted in the result.";
  let arguments = (ins AnyData:$x, AxisSet:$axis);
}

class Joining<string mnemonic, string summary_, list<Trait> traits_ = []>
    : GraphOp<mnemonic, traits_> {
  let summary = summary_;
  let arguments = (ins Many<AnyData>:$arrays, Default<Int, "0">:$axis);
}
def Concatenate : Joining<"concatenate", "Joins tensors along an axis.", [OwnGradient]>;
def Stack : Joining<"stack", "Joins tensors of one shape along a new axis.", [Composite]>;
def Interleave : Joining<"interleave",
                         "Joins tensors of one shape along an axis, an entry of each in turn.",
                         [Composite]>;

def PadConstant : GraphOp<"pad_constant", [Internal, OwnGradient]> {
  let summary = "Surrounds x with a scalar: `before` and `after` elements along each axis.";
  let arguments = (ins AnyData:$x, AnyData:$value, SizeList:$before, SizeList:$after);
}
