def Reduce : GraphOp<"reduce", [Internal]> {
  let summary = "The sum, max or min over some axes, which stay with size 1.";
  let arguments = (ins Numbers:$x, Text:$kind, IntList:$axes);
}

class Reduction<string mnemonic, GraphTensor t, string summary_> : GraphOp<mnemonic, [Composite]> {
  let summary = summary_;
  let arguments = (ins t:$x, Default<AxisSet, "null">:$axis, Default<Flag, "false">:$keepdims);
}

def Sum : Reduction<"sum", Numbers, "The sum over some axes, in the operand's type.">;
def Mean : Reduction<"mean", Floats, "The mean over some axes.">;
def Max : Reduction<"max", Numbers,
                    "The largest element over some axes; the type's lowest value over none.">;
def Min : Reduction<"min", Numbers,
                    "The smallest element over some axes; the type's highest value over none.">;
