def Pad : GraphOp<"pad", [Composite, OwnBuilder]> {
  let summary = "Adds elements before and after each axis.";
  let description = [{
    Called as `pad(x, pad_width, mode="constant", constant_values=0)`, where `pad_width` has a pair
    of sizes for each axis, or one pair for all. `mode` is "constant", "edge", "reflect",
    "symmetric" or "wrap", as in NumPy. `constant_values` is one scalar.
  }];
  let arguments = (ins AnyData:$x, AnyData:$constant_values, SizeList:$before, SizeList:$after,
                   Text:$mode);
}

def Crop : GraphOp<"crop", [Composite]> {
  let summary = "Removes `before` elements from the start of each axis, and `after` from its end.";
  let arguments = (ins AnyData:$x, SizeList:$before, SizeList:$after);
}

def PadEnds : GraphOp<"pad_ends", [Composite]> {
  let summary = "Crops by the negative amounts, and then pads by the positive ones.";
  let description = [{
    The modes are those of `pad`. In the mode "constant", a crop may reach into the other padding.
  }];
  let arguments = (ins AnyData:$x, AnyData:$value, SizeList:$before, SizeList:$after,
                   Default<Text, "\"constant\"">:$mode);
}
