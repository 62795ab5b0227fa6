def BatchMatmul : GraphOp<"batch_matmul", [Internal]> {
  let summary = "The matrix product over the last two axes; the other axes broadcast.";
  let arguments = (ins Numbers:$x1, Numbers:$x2);
}

def Matmul : GraphOp<"matmul", [Composite]> {
  let summary = "The matrix product, with NumPy's rules for vectors and for batches.";
  let arguments = (ins Numbers:$x1, Numbers:$x2);
}
