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

class Pixels<string mnemonic, string summary_> : GraphOp<mnemonic, [Composite]> {
  let summary = summary_;
  let description = [{ The data is [..., channels, height, width]. }];
  let arguments = (ins AnyData:$x, Int:$factor);
}
def PixelShuffle : Pixels<"pixel_shuffle", "depth_to_space in the mode CRD.">;
def PixelUnshuffle : Pixels<"pixel_unshuffle", "space_to_depth in the mode CRD.">;

def ChannelShuffle : GraphOp<"channel_shuffle", [Composite]> {
  let summary = "Cuts an axis into equal groups, and takes an entry of each in turn.";
  let arguments = (ins AnyData:$x, Int:$groups, Default<Int, "1">:$axis);
}

def SpaceToBatch : GraphOp<"space_to_batch", [Composite]> {
  let summary = "Pads with zeros, and makes a batch of each place in a block of pixels.";
  let description = [{
    The data is [batch, channels, spatial...], and the place in the block varies slowest in the
    result's batch. `pads` lists the padding before each spatial axis and then after each.
  }];
  let arguments = (ins AnyData:$x, IntList:$block_shape, Default<SizeList, "[]">:$pads);
}

def BatchToSpace : GraphOp<"batch_to_space", [Composite]> {
  let summary = "Undoes space_to_batch, with `crops` for its pads.";
  let arguments = (ins AnyData:$x, IntList:$block_shape, Default<SizeList, "[]">:$crops);
}
