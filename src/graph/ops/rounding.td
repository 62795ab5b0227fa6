def Floor : Unary<"floor", Floats, "Rounds down.", [ZeroGradient]>;
def Ceil : Unary<"ceil", Floats, "Rounds up.", [ZeroGradient]>;
def TruncateDivide : Binary<"truncate_divide", Integers,
                            "x1 / x2, rounded towards zero. A zero divisor fails the run.">;
def Rint : Unary<"rint", Floats, "Rounds to the nearest integer, and a half to the even one.",
                 [ZeroGradient]>;
def Round : Unary<"round", Floats, "The same as rint.", [Composite]>;
def Trunc : Unary<"trunc", Floats, "Rounds towards zero.", [Composite]>;

def Fmod : Binary<"fmod", Numbers, "The remainder of x1 / x2, with the sign of x1.", [OwnGradient]>;
def Remainder : Binary<"remainder", Numbers, "The remainder of x1 / x2, with the sign of x2.",
                       [Composite, OwnGradient]>;
def FloorDivide : Binary<"floor_divide", Numbers, "x1 / x2, rounded down.",
                         [Composite, ZeroGradient]>;
