def PrefixScan : GraphOp<"prefix_scan", [Internal, OwnGradient]> {
  let summary = "The running sum, prod, max, min or logsumexp along an axis.";
  let arguments = (ins Numbers:$x, Combiner:$kind, Int:$axis, Flag:$exclusive, Flag:$reverse);
}

class Cumulative<string mnemonic, GraphTensor t, string summary_> : GraphOp<mnemonic, [Composite]> {
  let summary = summary_;
  let arguments = (ins t:$x, Default<AxisSet, "null">:$axis, Default<Flag, "false">:$exclusive,
                   Default<Flag, "false">:$reverse);
}

def Cumsum : Cumulative<"cumsum", Numbers, "The running sum along an axis, in the operand's type."> {
  let description = [{
    By default, x counts as flattened. An `exclusive` total leaves out the element at its own place,
    and a `reverse` one starts from the end.
  }];
}
def Cumprod : Cumulative<"cumprod", Numbers, "Like `cumsum`, the running product.">;
def Cummax : Cumulative<"cummax", Numbers, "Like `cumsum`, the running `max`.">;
def Cummin : Cumulative<"cummin", Numbers, "Like `cumsum`, the running `min`.">;
def Logcumsumexp : Cumulative<"logcumsumexp", Floats, "Like `cumsum`, the running `logsumexp`.">;
