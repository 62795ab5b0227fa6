def Einsum : GraphOp<"einsum", [Composite]> {
  let summary = "Sums products over the axes that `subscripts` labels, in NumPy's notation.";
  let description = [{
    It takes up to 64 operands, and contracts them in pairs, the pair with the smallest result first.
  }];
  let arguments = (ins Many<Numbers>:$operands, Text:$subscripts);
}
