// Ops that convert between symbolic sizes and tensors, and that check sizes at run time.

def Sizes : GraphOp<"sizes"> {
  let summary = "Symbolic sizes, as an int64 vector.";
  let arguments = (ins SizeList:$values);
}

def Iota : GraphOp<"iota"> {
  let summary = "The int64 vector 0, 1, ..., count - 1.";
  let arguments = (ins Size:$count);
}

def Bind : GraphOp<"bind_sizes", [Effect, OwnBuilder]> {
  let summary = "A new symbol for each element of an integer tensor that has a fixed number of them.";
  let description = [{
    Called as `bind_sizes(values, may_be_negative=False)`. Unless they `may_be_negative`, as a bound
    or an offset may, a negative one fails the run.
  }];
  let arguments = (ins Indices:$values, NewSizes:$symbols);
  let results = (outs);
}

def Check : GraphOp<"ensure_sizes", [Effect]> {
  let summary = "Fails the runs in which two sizes are not in a relation.";
  let description = [{
    `relation` is "equal", "at_most", "broadcastable" or "equal_or_one" (a is b or 1). The message is
    `rule`, with a and b for its first two {}. It holds for the functions that use the next op built.
  }];
  let arguments = (ins Text:$relation, Size:$a, Size:$b, Text:$rule);
  let results = (outs);
}

def Failure : GraphOp<"failure", [Effect]> {
  let summary = "Fails the runs that reach it, as in a branch that must not be taken.";
  let description = [{ A branch or a loop runs only where some output needs one of its results. }];
  let arguments = (ins Text:$reason);
  let results = (outs);
}
