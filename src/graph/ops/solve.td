def FactorMatrices : GraphOp<"factor_matrices", [Internal, RuntimeOp, OwnGradient]> {
  let summary = "lu_factor, for float32 and float64.";
  let arguments = (ins Floats:$a);
  let results = (outs Many<Mixed>:$factors);
}

def SolveFactored : GraphOp<"solve_factored", [Internal, RuntimeOp, OwnGradient]> {
  let summary = "lu_solve, for matrices that all have the same batch axes.";
  let arguments = (ins Floats:$lu, Indices:$pivots, Floats:$b);
}

def LuFactor : GraphOp<"lu_factor", [Composite]> {
  let summary = "The LU factors of the square matrices on the last two axes, and their int64 pivots.";
  let description = [{
    As in SciPy, one matrix holds U and, below the diagonal, L without its ones; row i was swapped
    with row pivots[i], first to last.
  }];
  let arguments = (ins Floats:$a);
  let results = (outs Many<Mixed>:$factors);
}

def LuSolve : GraphOp<"lu_solve", [Composite]> {
  let summary = "Like `solve`, from the results of `lu_factor`.";
  let description = [{ A pivot out of range fails the run. }];
  let arguments = (ins Floats:$lu, Indices:$pivots, Floats:$b);
}

def Solve : GraphOp<"solve", [Composite, OwnGradient]> {
  let summary = "The x for which a @ x equals b, a vector or matrices. Batch axes broadcast.";
  let description = [{ A singular matrix gives infinities or NaN. }];
  let arguments = (ins Floats:$a, Floats:$b);
}

def Inv : GraphOp<"inv", [Composite]> {
  let summary = "The inverse of each square matrix. A singular one gives infinities or NaN.";
  let arguments = (ins Floats:$a);
}

def Det : GraphOp<"det", [Composite, OwnGradient]> {
  let summary = "The determinant of each square matrix.";
  let arguments = (ins Floats:$a);
}
