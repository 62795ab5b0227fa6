def StridedSlice : GraphOp<"strided_slice", [Composite]> {
  let summary = "Python's x[...], with an entry of `starts`, `ends` and `steps` for each item.";
  let description = [{
    Bit i of a mask concerns item i: its start or its end is left out, it is the single index
    starts[i], it is a new axis of size 1, or it stands for all the axes that no item names.
    By default the steps are 1.
  }];
  let arguments = (ins AnyData:$x, SizeList:$starts, SizeList:$ends, Default<IntList, "[]">:$steps,
                   Default<Int, "0">:$start_mask, Default<Int, "0">:$end_mask,
                   Default<Int, "0">:$squeeze_mask, Default<Int, "0">:$new_axis_mask,
                   Default<Int, "0">:$ellipsis_mask);
  let options = "StridedSliceOptions";
}

def SliceUpdate : GraphOp<"slice_update", [Composite]> {
  let summary = "x with `update` in place of what `slice` would pick. The update broadcasts.";
  let arguments = (ins AnyData:$x, AnyData:$update, SizeList:$starts, SizeList:$ends,
                   Default<IntList, "[]">:$axes, Default<IntList, "[]">:$steps);
}

def Overwrite : GraphOp<"overwrite", [Internal, Composite]> {
  let summary = "x, with `update` in place of the part from `starts` on. All of it is in range.";
  let arguments = (ins AnyData:$x, AnyData:$update, SizeList:$starts);
}
