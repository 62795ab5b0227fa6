def Exp : Unary<"exp", Floats, "e to the power x.", [OwnGradient]>;
def Log : Unary<"log", Floats, "The natural logarithm.", [OwnGradient]>;
def Tanh : Unary<"tanh", Floats, "The hyperbolic tangent.", [OwnGradient]>;
def Erf : Unary<"erf", Floats, "The error function.", [OwnGradient]>;
def Log1p : Unary<"log1p", Floats, "log(1 + x), accurate near 0.", [Composite, OwnGradient]>;
def Expm1 : Unary<"expm1", Floats, "exp(x) - 1, accurate near 0.", [Composite, OwnGradient]>;
def Exp2 : Unary<"exp2", Floats, "2 to the power x.", [Composite]>;
def Exp10 : Unary<"exp10", Floats, "10 to the power x.", [Composite]>;
def Log2 : Unary<"log2", Floats, "The logarithm to base 2.", [Composite]>;
def Log10 : Unary<"log10", Floats, "The logarithm to base 10.", [Composite]>;

def Sin : Unary<"sin", Floats, "The sine.", [OwnGradient]>;
def Cos : Unary<"cos", Floats, "The cosine.", [OwnGradient]>;
def Tan : Unary<"tan", Floats, "The tangent.", [Composite]>;
def Arcsin : Unary<"arcsin", Floats, "The inverse sine.", [Composite, OwnGradient]>;
def Arccos : Unary<"arccos", Floats, "The inverse cosine.", [Composite, OwnGradient]>;
def Arctan : Unary<"arctan", Floats, "The inverse tangent.", [Composite]>;
def Arctan2 : Binary<"arctan2", Floats, "The angle of the point (x2, x1), from -pi to pi.",
                     [OwnGradient]>;

def Sinh : Unary<"sinh", Floats, "The hyperbolic sine.", [Composite, OwnGradient]>;
def Cosh : Unary<"cosh", Floats, "The hyperbolic cosine.", [Composite, OwnGradient]>;
def Arcsinh : Unary<"arcsinh", Floats, "The inverse hyperbolic sine.", [Composite, OwnGradient]>;
def Arccosh : Unary<"arccosh", Floats, "The inverse hyperbolic cosine.", [Composite, OwnGradient]>;
def Arctanh : Unary<"arctanh", Floats, "The inverse hyperbolic tangent.", [Composite]>;
