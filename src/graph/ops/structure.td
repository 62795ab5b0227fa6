def Function : GraphOp<"function", [Internal, Effect, OwnBuilder]> {
  let summary = "An entry point, whose body holds its inputs and outputs as ops.";
  let arguments = (ins Text:$name);
  let results = (outs);
  let regions = (region AnyRegion:$body);
}

def Yield : GraphOp<"yield", [Internal, Effect]> {
  let summary = "Ends a block, and gives its results.";
  let arguments = (ins Many<Mixed>:$values);
  let results = (outs);
}

def Input : GraphOp<"input", [Internal, Effect]> {
  let summary = "A value that each run supplies. It binds the symbols in its shape.";
  let arguments = (ins Text:$name, SizeList:$shape, ElementType:$dtype);
}

def Output : GraphOp<"output", [Internal, Effect]> {
  let summary = "A value that each run returns.";
  let arguments = (ins AnyData:$value, Text:$name);
  let results = (outs);
}

def Constant : GraphOp<"constant", [Internal]> {
  let summary = "Fixed elements. Only small ones are held in the IR.";
  let arguments = (ins Elements:$value);
}

def Sizes : GraphOp<"sizes", [Internal]> {
  let summary = "Symbolic sizes, as an int64 vector.";
  let arguments = (ins SizeList:$values);
}

def Iota : GraphOp<"iota", [Internal]> {
  let summary = "The int64 vector 0, 1, ..., count - 1.";
  let arguments = (ins Size:$count);
}

def Check : GraphOp<"check", [Internal, Effect]> {
  let summary = "A requirement on sizes that only a run can decide.";
  let arguments = (ins Int:$relation, Size:$a, Size:$b, Text:$rule);
  let results = (outs);
}

def Stitched : GraphOp<"stitched", [Internal, OwnBuilder]> {
  let summary = "Ops that run as one kernel. The body reads nothing but its arguments.";
  let arguments = (ins Many<Mixed>:$inputs);
  let regions = (region AnyRegion:$body);
}
