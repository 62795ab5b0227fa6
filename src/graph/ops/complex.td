let typeRule = "own" in {
def MakeComplex : Pointwise<"complex", "The complex64 numbers with these float32 parts.",
                            [Composite, OwnGradient]> {
  let description = [{
    Complex numbers may be moved and cast, and work in abs, add, subtract, multiply, divide,
    negative, equal, not_equal, sum and matmul. Other arithmetic refuses them.
  }];
  let arguments = (ins Floats:$real, Floats:$imag);
}

def RealPart : Unary<"real", AnyData, "The real part; x itself where it is real.",
                     [Composite, OwnGradient]>;
def ImagPart : Unary<"imag", AnyData, "The imaginary part; 0 where x is real.",
                     [Composite, OwnGradient]>;
}

def Conjugate : Unary<"conjugate", AnyData, "Negates the imaginary part.", [Composite]>;

def ComplexFromPairs : GraphOp<"complex_from_pairs", [Internal, Composite]> {
  let summary = "Takes a last axis of two float32 as the real and imaginary parts.";
  let arguments = (ins Floats:$pairs);
}

def ComplexToPairs : GraphOp<"complex_to_pairs", [Internal, Composite]> {
  let summary = "The real and imaginary parts, along a new last axis.";
  let arguments = (ins AnyData:$x);
}
