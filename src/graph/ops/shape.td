def Reshape : GraphOp<"reshape", [View]> {
  let summary = "The same elements under another shape, in which one size may be -1.";
  let arguments = (ins AnyData:$x, SizeList:$shape);
}

def Transpose : GraphOp<"transpose", [View]> {
  let summary = "Permutes the axes; by default, reverses them.";
  let arguments = (ins AnyData:$x, Default<AxisSet, "null">:$axes);
}

def BroadcastTo : GraphOp<"broadcast_to", [View]> {
  let summary = "Repeats x along new leading axes and along its axes of size 1.";
  let arguments = (ins AnyData:$x, SizeList:$shape);
}

def Squeeze : GraphOp<"squeeze", [Composite]> {
  let summary = "Removes axes of size 1; by default, all of them.";
  let arguments = (ins AnyData:$x, Default<AxisSet, "null">:$axis);
}

def ExpandDims : GraphOp<"expand_dims", [Composite]> {
  let summary = "Inserts axes of size 1, at positions counted in the result.";
  let arguments = (ins AnyData:$x, AxisSet:$axis);
}

def Concatenate : GraphOp<"concatenate"> {
  let summary = "Joins tensors along an axis.";
  let arguments = (ins Many<AnyData>:$arrays, Default<Int, "0">:$axis);
}

def PadConstant : GraphOp<"pad_constant", [Internal]> {
  let summary = "Surrounds x with a scalar: `before` and `after` elements along each axis.";
  let arguments = (ins AnyData:$x, AnyData:$value, SizeList:$before, SizeList:$after);
}
