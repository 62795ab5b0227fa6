def BitCast : Pointwise<"bit_cast", "The same bits, read as another element type of that width.",
                        [OwnGradient]> {
  let description = [{ A bool counts as eight bits, and is true where any of them is set. }];
  let arguments = (ins AnyData:$x, ElementType:$dtype);
  let typeRule = "own";
}

def SaturateCast : Pointwise<"saturate_cast",
                             "Like astype, but limits x to the finite values of the type first.",
                             [Composite]> {
  let arguments = (ins AnyData:$x, ElementType:$dtype);
  let typeRule = "own";
}
