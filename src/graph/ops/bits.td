def BitwiseAnd : Binary<"bitwise_and", Integers, "The bits that both have.">;
def BitwiseOr : Binary<"bitwise_or", Integers, "The bits that either has.">;
def BitwiseXor : Binary<"bitwise_xor", Integers, "The bits that just one has.", [Composite]>;
def BitwiseNot : Unary<"bitwise_not", Integers, "Flips every bit.", [Composite]>;

def BitwiseCount : Unary<"bitwise_count", Integers,
                         "How many bits are set in the absolute value, as uint8.", [Composite]> {
  let description = [{ For the bits of a negative number itself, convert it to an unsigned type. }];
  let typeRule = "own";
}

let description = [{ A shift that is negative, or the type's width or more, shifts every bit out. }] in {
def LeftShift : Binary<"left_shift", Integers, "Shifts x1 left by x2 bits.">;
def RightShift : Binary<"right_shift", Integers, "Shifts x1 right by x2 bits, keeping its sign.">;
}
