def Einsum : GraphOp<"einsum", [Composite, OwnBuilder]> {
  let summary = "Sums products over the axes that `subscripts` labels, in NumPy's notation.";
  let description = [{
    Called as `einsum(subscripts, *operands)`. It takes up to 64 operands, and contracts them in pairs,
    the pair with the smallest result first.
  }];
  let arguments = (ins Many<Numbers>:$operands, Text:$subscripts);
}
