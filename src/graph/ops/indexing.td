def SliceView : GraphOp<"slice_view", [Internal, View, OwnGradient]> {
  let summary = "Along each axis, `sizes` elements from `starts` on, `steps` apart. All are in range.";
  let arguments = (ins AnyData:$x, SizeList:$starts, SizeList:$sizes, IntList:$steps);
}

def Slice : GraphOp<"slice", [Composite]> {
  let summary = "x[start:end:step] along each of `axes`, with Python's rules for the bounds.";
  let description = [{ By default the axes are the leading ones and the steps are 1. }];
  let arguments = (ins AnyData:$x, SizeList:$starts, SizeList:$ends,
                   Default<IntList, "[]">:$axes, Default<IntList, "[]">:$steps);
}

def Split : GraphOp<"split", [Composite, OwnGradient]> {
  let summary = "Cuts x into `sections` equal parts, as NumPy does, or into parts of given `sizes`.";
  let arguments = (ins AnyData:$x, Default<Int, "0">:$sections, Default<Int, "0">:$axis,
                   Default<SizeList, "[]">:$sizes);
  let results = (outs Many<Mixed>:$parts);
}

def Take : GraphOp<"take", [OwnGradient]> {
  let summary = "Picks entries along an axis. Negative indices count from the end.";
  let description = [{ An index out of range fails the run. }];
  let arguments = (ins AnyData:$x, Indices:$indices, Int:$axis);
}

def TakeAlongAxis : GraphOp<"take_along_axis", [Composite]> {
  let summary = "Picks one element for each index, along an axis; the other axes broadcast.";
  let arguments = (ins AnyData:$x, Indices:$indices, Default<Int, "-1">:$axis);
}

def GatherNd : GraphOp<"gather_nd", [Composite]> {
  let summary = "Picks the part of x at each row of `indices`, which index its leading axes.";
  let description = [{ The first `batch_dims` axes are shared by both, and are not indexed. }];
  let arguments = (ins AnyData:$x, Indices:$indices, Default<Int, "0">:$batch_dims);
}

def OneHot : GraphOp<"one_hot", [Composite]> {
  let summary = "Inserts an axis of size `depth` that is 1 at each index, and 0 elsewhere.";
  let description = [{ Negative indices count from the end, and one out of range gives only zeros. }];
  let arguments = (ins Indices:$indices, Size:$depth, Default<Int, "-1">:$axis,
                   Default<ElementType, "\"float32\"">:$dtype);
}

def BandPart : GraphOp<"band_part", [Composite]> {
  let summary = "Keeps `lower` diagonals below the main one and `upper` above, and zeros the rest.";
  let description = [{ The matrices are the last two axes. A count of -1 keeps its whole triangle. }];
  let arguments = (ins AnyData:$x, Size:$lower, Size:$upper);
}
