defvar SparseParts = (ins Numbers:$values, Indices:$rows, Indices:$columns);
defvar SparseLayout = (ins SizeList:$shape, Default<Text, "\"coo\"">:$format);

def SparseToDense : GraphOp<"sparse_to_dense", [Composite]> {
  let summary = "The matrix of the given shape that has `values` at `rows` and `columns`.";
  let description = [{
    In the format "coo", each value has an entry of both. In "csr", `rows` holds where each row
    starts among the values, and then their count; in "csc", `columns` does. Values at one place add
    up. Negative indices count from the end. An index out of range, or starts that do not ascend from
    0 to the count, fail the run.
  }];
  let arguments = !con(SparseParts, SparseLayout);
}

def SparseDenseMatmul : GraphOp<"sparse_dense_matmul", [Composite]> {
  let summary = "The product of a sparse matrix, given as for `sparse_to_dense`, and a dense one.";
  let description = [{ Time and memory go with the values times the dense matrix's columns. }];
  let arguments = !con(SparseParts, (ins Numbers:$dense), SparseLayout);
}

def DenseSparseMatmul : GraphOp<"dense_sparse_matmul", [Composite]> {
  let summary = "The product of dense rows, on the last axis, and a sparse matrix.";
  let description = [{ Time and memory go with the values times the dense rows. }];
  let arguments = !con((ins Numbers:$dense), SparseParts, SparseLayout);
}

def PruneByMagnitude : GraphOp<"prune_by_magnitude", [Composite]> {
  let summary = "Zeros the share `sparsity` of the elements, those nearest to zero, along an axis.";
  let description = [{
    Their count is rounded to the nearest, and of equal ones the first go. By default, x counts as
    flattened.
  }];
  let arguments = (ins Floats:$x, Real:$sparsity, Default<AxisSet, "null">:$axis);
}
