def Exp : Unary<"exp", Floats, "e to the power x.">;
def Log : Unary<"log", Floats, "The natural logarithm.">;
def Tanh : Unary<"tanh", Floats, "The hyperbolic tangent.">;
def Erf : Unary<"erf", Floats, "The error function.">;
def Log1p : Unary<"log1p", Floats, "log(1 + x), accurate near 0.", [Composite]>;
def Expm1 : Unary<"expm1", Floats, "exp(x) - 1, accurate near 0.", [Composite]>;
def Exp2 : Unary<"exp2", Floats, "2 to the power x.", [Composite]>;
def Exp10 : Unary<"exp10", Floats, "10 to the power x.", [Composite]>;
def Log2 : Unary<"log2", Floats, "The logarithm to base 2.", [Composite]>;
def Log10 : Unary<"log10", Floats, "The logarithm to base 10.", [Composite]>;

def Sin : Unary<"sin", Floats, "The sine.">;
def Cos : Unary<"cos", Floats, "The cosine.">;
def Tan : Unary<"tan", Floats, "The tangent.", [Composite]>;
def Arcsin : Unary<"arcsin", Floats, "The inverse sine.", [Composite]>;
def Arccos : Unary<"arccos", Floats, "The inverse cosine.", [Composite]>;
def Arctan : Unary<"arctan", Floats, "The inverse tangent.", [Composite]>;
def Arctan2 : Binary<"arctan2", Floats, "The angle of the point (x2, x1), from -pi to pi.">;

def Sinh : Unary<"sinh", Floats, "The hyperbolic sine.", [Composite]>;
def Cosh : Unary<"cosh", Floats, "The hyperbolic cosine.", [Composite]>;
def Arcsinh : Unary<"arcsinh", Floats, "The inverse hyperbolic sine.", [Composite]>;
def Arccosh : Unary<"arccosh", Floats, "The inverse hyperbolic cosine.", [Composite]>;
def Arctanh : Unary<"arctanh", Floats, "The inverse hyperbolic tangent.", [Composite]>;
