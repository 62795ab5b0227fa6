def TruePositions : GraphOp<"true_positions", [Internal, RuntimeOp]> {
  let summary = "The flat positions of the true flags, padded with zeros, and how many there are.";
  let arguments = (ins Bools:$flags);
  let results = (outs Many<Mixed>:$positions_and_count);
}

def Nonzero : GraphOp<"nonzero", [Composite]> {
  let summary = "For each axis, the int64 indices of the elements that are not 0, in row-major order.";
  let arguments = (ins AnyData:$x, NewSize:$count);
  let results = (outs Many<Mixed>:$indices);
}

def Compress : GraphOp<"compress", [Composite]> {
  let summary = "The entries along an axis at which a vector is true. By default, x counts as flattened.";
  let description = [{ Entries beyond the vector's end are left out. }];
  let arguments = (ins Bools:$condition, AnyData:$x, Default<AxisSet, "null">:$axis,
                   NewSize:$count);
}

def SurvivingBoxes : GraphOp<"surviving_boxes", [Internal, RuntimeOp]> {
  let summary = "The flat positions of the scores that non_max_suppression keeps, and their number.";
  let arguments = (ins Floats:$boxes, Floats:$scores, Floats:$iou_threshold, Indices:$max_per_class,
                   Maybe<Floats>:$score_threshold, Default<Flag, "false">:$centered);
  let results = (outs Many<Mixed>:$positions_and_count);
}

def NonMaxSuppression : GraphOp<"non_max_suppression", [Composite]> {
  let summary = "Rows [batch, class, box] for each class's best boxes, less those that overlap a better one.";
  let description = [{
    Scores are [batch, classes, boxes] and boxes [batch, boxes, 4]: two opposite corners, or if
    `centered`, the centre and the sizes. A box needs a score above `score_threshold`, and goes if its
    intersection over union with a kept one is above `iou_threshold`. The limits are scalars.
  }];
  let arguments = (ins Floats:$boxes, Floats:$scores, Floats:$iou_threshold,
                   Maybe<Indices>:$max_per_class, Maybe<Floats>:$score_threshold,
                   Default<Flag, "false">:$centered, NewSize:$count);
}
