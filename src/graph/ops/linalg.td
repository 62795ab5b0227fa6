def BatchMatmul : GraphOp<"batch_matmul", [Internal, OwnGradient]> {
  let summary = "The matrix product over the last two axes; the other axes broadcast.";
  let arguments = (ins Numbers:$x1, Numbers:$x2);
}

def Matmul : GraphOp<"matmul", [Composite]> {
  let summary = "The matrix product, with NumPy's rules for vectors and for batches.";
  let arguments = (ins Numbers:$x1, Numbers:$x2);
}

def Gemm : GraphOp<"gemm", [Composite]> {
  let summary = "alpha * matmul(a, b) + beta * c, where c broadcasts to the product.";
  let description = [{
    A transpose swaps the last two axes, and leaves a vector as it is. Where beta is 0, c is not
    read. Integers with a fractional factor are scaled in float64, and rounded towards zero.
  }];
  let arguments = (ins Numbers:$a, Numbers:$b, Maybe<Numbers>:$c, Default<Real, "1.0">:$alpha,
                   Default<Real, "1.0">:$beta, Default<Flag, "false">:$transpose_a,
                   Default<Flag, "false">:$transpose_b);
  let options = "GemmOptions";
}

def GroupedMatmul : GraphOp<"grouped_matmul", [Composite]> {
  let summary = "Multiplies each row of x by the matrices of `weights` that its row of `groups` picks.";
  let description = [{
    From [rows, inputs], [groups, inputs, outputs] and [rows, picks] it gives [rows, picks, outputs].
    Rows that pick one matrix are multiplied together. The indices are those of `take`.
  }];
  let arguments = (ins Numbers:$x, Numbers:$weights, Indices:$groups);
}

def HammingDistance : GraphOp<"hamming_distance", [Composite]> {
  let summary = "In how many bits each row of x1 differs from each row of x2, as int64.";
  let description = [{ From [batch..., m, k] and [batch..., n, k] it gives [batch..., m, n]. }];
  let arguments = (ins Integers:$x1, Integers:$x2);
}
