def ShapeOf : GraphOp<"shape", [Composite]> {
  let summary = "The sizes of x, as an int64 vector.";
  let arguments = (ins AnyData:$x);
}

def RankOf : GraphOp<"ndim", [Composite]> {
  let summary = "The rank of x, as an int64 scalar.";
  let arguments = (ins AnyData:$x);
}

def SizeOf : GraphOp<"size", [Composite]> {
  let summary = "The product of the sizes of some axes, by default of all, as an int64 scalar.";
  let arguments = (ins AnyData:$x, Default<AxisSet, "null">:$axis);
}

def Coordinates : GraphOp<"coordinates", [Composite]> {
  let summary = "For each element of x, its int64 index along an axis.";
  let arguments = (ins AnyData:$x, Int:$axis);
}

def EnsureShape : GraphOp<"ensure_shape", [Composite]> {
  let summary = "x itself, which must have this shape. A size of -1 allows any.";
  let description = [{ What the sizes do not show when the op is built, each run checks. }];
  let arguments = (ins AnyData:$x, SizeList:$shape);
}

def EnsureDtype : GraphOp<"ensure_dtype", [Composite]> {
  let summary = "x itself, which must have this element type.";
  let arguments = (ins AnyData:$x, ElementType:$dtype);
}
