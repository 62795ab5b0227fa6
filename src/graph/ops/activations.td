def Relu : Unary<"relu", Numbers, "max(x, 0).", [Composite, OwnGradient]>;
def Relu6 : Unary<"relu6", Numbers, "Limits x to the range from 0 to 6.", [Composite, OwnGradient]>;
def Sigmoid : Unary<"sigmoid", Floats, "1 / (1 + exp(-x)).", [Composite, OwnGradient]>;

def Silu : Unary<"silu", Floats, "x * sigmoid(x).", [Composite]>;
def Softplus : Unary<"softplus", Floats, "log(1 + exp(x)), without its overflow.",
                     [Composite, OwnGradient]>;
def Softsign : Unary<"softsign", Floats, "x / (1 + abs(x)).", [Composite]>;

def Elu : Pointwise<"elu", "alpha * (exp(x) - 1) where x is negative, and x elsewhere.",
                    [Composite]> {
  let arguments = (ins Floats:$x, Default<Real, "1.0">:$alpha);
}

def Prelu : Pointwise<"prelu", "slope * x where x is negative, and x elsewhere.", [Composite]> {
  let arguments = (ins Numbers:$x, Numbers:$slope);
}

def LeakyRelu : Pointwise<"leaky_relu", "alpha * x where x is negative, and x elsewhere.",
                          [Composite]> {
  let arguments = (ins Floats:$x, Default<Real, "0.01">:$alpha);
}

def ClampedRelu : Pointwise<"clamped_relu", "leaky_relu(x, alpha), limited to beta at most.",
                            [Composite]> {
  let arguments = (ins Floats:$x, Real:$alpha, Real:$beta);
}

def ThresholdedRelu : Pointwise<"thresholded_relu", "x where it is above alpha, and 0 elsewhere.",
                                [Composite]> {
  let arguments = (ins Floats:$x, Default<Real, "1.0">:$alpha);
}

def ParametricSoftplus : Pointwise<"parametric_softplus", "alpha * softplus(beta * x).",
                                   [Composite]> {
  let arguments = (ins Floats:$x, Floats:$alpha, Floats:$beta);
}

def ScaledTanh : Pointwise<"scaled_tanh", "alpha * tanh(beta * x).", [Composite]> {
  let arguments = (ins Floats:$x, Default<Real, "1.0">:$alpha, Default<Real, "1.0">:$beta);
}

def HardSwish : Unary<"hard_swish", Floats, "x * relu6(x + 3) / 6.", [Composite]>;

def HardSigmoid : Pointwise<"hard_sigmoid", "alpha * x + beta, limited to the range from 0 to 1.",
                            [Composite]> {
  let arguments = (ins Floats:$x, Default<Real, "0.2">:$alpha, Default<Real, "0.5">:$beta);
}

class GeluForm<string mnemonic, string summary_, list<Trait> traits_ = []>
    : Pointwise<mnemonic, summary_, !listconcat([Composite], traits_)> {
  let description = [{ `approximate` is "none" or "tanh". }];
  let arguments = (ins Floats:$x, Default<Text, "\"none\"">:$approximate);
  let typeRule = "own";
}
def Gelu : GeluForm<"gelu", "x times the standard normal distribution function of x.",
                    [OwnGradient]>;
def GeluDerivative : GeluForm<"gelu_derivative",
                              "The slope of gelu at x, by which its backward pass multiplies.">;

class AlongAxis<string mnemonic, string summary_> : GraphOp<mnemonic, [Composite, OwnGradient]> {
  let summary = summary_;
  let arguments = (ins Floats:$x, Default<Int, "-1">:$axis);
}

def Softmax : AlongAxis<"softmax", "Rescales exp(x) to sum to one along an axis.">;
def LogSoftmax : AlongAxis<"log_softmax", "The logarithm of softmax, without its underflow.">;
