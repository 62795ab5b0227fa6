def Tile : GraphOp<"tile", [Composite]> {
  let summary = "Repeats x, `reps` times along each axis.";
  let arguments = (ins AnyData:$x, SizeList:$reps);
}

def Flip : GraphOp<"flip", [Composite]> {
  let summary = "Reverses the order along some axes; by default, along all.";
  let arguments = (ins AnyData:$x, Default<AxisSet, "null">:$axis);
}

class Triangle<string mnemonic, string side> : GraphOp<mnemonic, [Composite]> {
  let summary = "Zeros the elements " # side # " diagonal k of the last two axes.";
  let arguments = (ins AnyData:$x, Default<Size, "0">:$k);
}
def Tril : Triangle<"tril", "above">;
def Triu : Triangle<"triu", "below">;

def PadEnds : GraphOp<"pad_ends", [Internal, Composite]> {
  let summary = "Crops by the negative amounts, and then pads by the positive ones.";
  let description = [{ `mode` is "constant", "edge", "reflect" or "wrap", as in NumPy. }];
  let arguments = (ins AnyData:$x, AnyData:$value, SizeList:$before, SizeList:$after, Text:$mode);
}

class Blocks<string mnemonic, string summary_> : GraphOp<mnemonic, [Composite]> {
  let summary = summary_;
  let description = [{
    The data is [batch, channels, height, width]. Among the deep channels, the place in the block
    varies slowest for the mode "DCR", and fastest for "CRD".
  }];
  let arguments = (ins AnyData:$x, Int:$block_size, Default<Text, "\"DCR\"">:$mode);
}
def DepthToSpace : Blocks<"depth_to_space", "Spreads channels over square blocks of pixels.">;
def SpaceToDepth : Blocks<"space_to_depth", "Gathers square blocks of pixels into channels.">;
