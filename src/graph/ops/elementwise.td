def Identity : Unary<"identity", AnyData, "x itself.", [Composite, OwnGradient]>;
def Negative : Unary<"negative", Numbers, "-x.", [OwnGradient]>;
def Abs : Unary<"abs", Numbers, "The absolute value.", [OwnGradient]> { let typeRule = "own"; }
def Sqrt : Unary<"sqrt", Floats, "The square root.", [OwnGradient]>;
def Square : Unary<"square", Numbers, "x * x.", [Composite]>;
def Rsqrt : Unary<"rsqrt", Floats, "1 / sqrt(x).", [Composite]>;
def Sign : Unary<"sign", Numbers, "-1, 0 or 1, or NaN for NaN.", [Composite, ZeroGradient]>;
def Reciprocal : Unary<"reciprocal", Floats, "1 / x.", [Composite]>;

def Add : Binary<"add", Numbers, "x1 + x2. Integers wrap.", [OwnGradient]>;
def Subtract : Binary<"subtract", Numbers, "x1 - x2. Integers wrap.", [OwnGradient]>;
def Multiply : Binary<"multiply", Numbers, "x1 * x2. Integers wrap.", [OwnGradient]>;
def Divide : Binary<"divide", Floats, "x1 / x2.", [OwnGradient]>;
def DivideNoNan : Binary<"divide_no_nan", Floats, "x1 / x2, or 0 where x2 is 0.", [Composite]>;
def SquaredDifference : Binary<"squared_difference", Numbers, "The square of x1 - x2.",
                               [Composite]>;
def Power : Binary<"power", Numbers, "x1 to the power x2.", [Composite]> {
  let description = [{
    Integers wrap, and give 0 for a negative x2 unless x1 is 1 or -1.
  }];
}
def RealPower : Binary<"real_power", Floats, "x1 to the power x2.", [Internal, OwnGradient]>;
def Minimum : Binary<"minimum", Numbers, "The smaller of x1 and x2, or NaN where either is.",
                     [OwnGradient]>;
def Maximum : Binary<"maximum", Numbers, "The larger of x1 and x2, or NaN where either is.",
                     [OwnGradient]>;

let typeRule = "compare" in {
def Equal : Binary<"equal", AnyData, "x1 == x2.">;
def NotEqual : Binary<"not_equal", AnyData, "x1 != x2.", [Composite]>;
def Less : Binary<"less", Numbers, "x1 < x2.">;
def LessEqual : Binary<"less_equal", Numbers, "x1 <= x2.">;
def Greater : Binary<"greater", Numbers, "x1 > x2.", [Composite]>;
def GreaterEqual : Binary<"greater_equal", Numbers, "x1 >= x2.", [Composite]>;

def Signbit : Unary<"signbit", Floats, "Whether the sign bit is set, as it is in -0.", [Composite]>;
def Isnan : Unary<"isnan", Floats, "Whether x is NaN.", [Composite]>;
def Isinf : Unary<"isinf", Floats, "Whether x is infinite.", [Composite]>;
def Isfinite : Unary<"isfinite", Floats, "Whether x is neither infinite nor NaN.", [Composite]>;

def LogicalNot : Unary<"logical_not", Bools, "Not x.", [Composite]>;
def LogicalAnd : Binary<"logical_and", Bools, "x1 and x2.", [Composite]>;
def LogicalXor : Binary<"logical_xor", Bools, "Either x1 or x2, and not both.", [Composite]>;
def LogicalOr : Binary<"logical_or", Bools, "x1 or x2.", [Composite]>;
def LogicalNand : Binary<"logical_nand", Bools, "Not both x1 and x2.", [Composite]>;
def LogicalNor : Binary<"logical_nor", Bools, "Neither x1 nor x2.", [Composite]>;
def LogicalXnor : Binary<"logical_xnor", Bools, "Both x1 and x2, or neither.", [Composite]>;
}

def Where : Pointwise<"where", "x where the condition is true, and y elsewhere.", [OwnGradient]> {
  let arguments = (ins Bools:$condition, AnyData:$x, AnyData:$y);
}

def Weighted : Pointwise<"weighted", "x * weight, but 0 whatever x is where the weight `is_zero`.",
                         [Internal, Composite, OwnGradient]> {
  let arguments = (ins Floats:$x, Floats:$weight, Bools:$is_zero);
}
def Clip : Pointwise<"clip", "Limits x to the range from min to max.", [Composite, OwnGradient]> {
  let arguments = (ins Numbers:$x, Maybe<Numbers>:$min, Maybe<Numbers>:$max);
}

def Astype : Pointwise<"astype", "Converts to another element type.", [OwnGradient]> {
  let description = [{
    A float becomes an integer by rounding towards zero and saturating, and NaN becomes 0. Integers
    wrap. Whatever is not zero becomes true. A float type takes the nearest value, and of two the
    even one; a value beyond it becomes infinite, or else NaN, or else its largest value. A real
    type takes the real part of a complex number.
  }];
  let arguments = (ins AnyData:$x, ElementType:$dtype);
  let typeRule = "own";
}
