def Reduce : GraphOp<"reduce", [Internal]> {
  let summary = "The sum, prod, max or min over some axes, which stay with size 1.";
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
def Prod : Reduction<"prod", Numbers, "The product over some axes, in the operand's type.">;
def Var : Reduction<"var", Floats, "The mean squared distance from the mean over some axes.">;
def Logsumexp : Reduction<"logsumexp", Floats, "log(sum(exp(x))), without its overflow.">;
def All : Reduction<"all", Bools, "Whether every element over some axes is true.">;
def Any : Reduction<"any", Bools, "Whether some element over some axes is true.">;

let description = [{
  It is the first such, and a NaN wins. `axis` is one axis; by default, x counts as flattened.
}] in {
def Argmax : Reduction<"argmax", Numbers, "The int64 index of the largest element.">;
def Argmin : Reduction<"argmin", Numbers, "The int64 index of the smallest element.">;
}
