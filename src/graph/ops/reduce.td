def Reduce : GraphOp<"reduce", [Internal, OwnGradient]> {
  let summary = "The sum, prod, max or min over some axes, which stay with size 1.";
  let arguments = (ins Numbers:$x, Combiner:$kind, IntList:$axes);
}

class Reduction<string mnemonic, GraphTensor t, string summary_, list<Trait> traits_ = []>
    : GraphOp<mnemonic, !listconcat([Composite], traits_)> {
  let summary = summary_;
  let arguments = (ins t:$x, Default<AxisSet, "null">:$axis, Default<Flag, "false">:$keepdims);
}

def Sum : Reduction<"sum", Numbers, "The sum over some axes, in the operand's type.">;
def Mean : Reduction<"mean", Floats, "The mean over some axes.">;
def Max : Reduction<"max", AnyData,
                    "The largest element over some axes; the type's lowest value over none.">;
def Min : Reduction<"min", AnyData,
                    "The smallest element over some axes; the type's highest value over none.">;
def Nanmax : Reduction<"nanmax", Numbers, "Like `max`, but NaN only where there is no number.">;
def Nanmin : Reduction<"nanmin", Numbers, "Like `min`, but NaN only where there is no number.">;
def Prod : Reduction<"prod", Numbers, "The product over some axes, in the operand's type.">;
def Var : Reduction<"var", Floats, "The mean squared distance from the mean over some axes.">;
def Logsumexp : Reduction<"logsumexp", Floats, "log(sum(exp(x))), without its overflow.",
                          [OwnGradient]>;
def All : Reduction<"all", Bools, "Whether every element over some axes is true.">;
def Any : Reduction<"any", Bools, "Whether some element over some axes is true.">;

def VectorNorm : GraphOp<"vector_norm", [Composite]> {
  let summary = "sum(abs(x) ** ord) ** (1 / ord) over some axes: the L1 norm for 1, and L2 for 2.";
  let description = [{ `ord` is above 0. Infinity gives the largest magnitude. }];
  let arguments = (ins Floats:$x, Default<AxisSet, "null">:$axis, Default<Flag, "false">:$keepdims,
                   Default<Real, "2.0">:$ord);
}

let description = [{
  It is the first such, and a NaN wins. `axis` is one axis; by default, x counts as flattened.
}] in {
def Argmax : Reduction<"argmax", Numbers, "The int64 index of the largest element.">;
def Argmin : Reduction<"argmin", Numbers, "The int64 index of the smallest element.">;
}
