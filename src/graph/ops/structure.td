def Function : GraphOp<"function", [Internal, Effect, OwnBuilder]> {
  let summary = "An entry point, whose body holds its inputs and outputs as ops.";
  let arguments = (ins Text:$name);
  let results = (outs);
  let regions = (region AnyRegion:$body);
}

def Yield : GraphOp<"yield", [Internal, Effect, Containers]> {
  let summary = "Ends a block, and gives its results.";
  let arguments = (ins Many<Mixed>:$values);
  let results = (outs);
}

// `function` names the entry point that a port belongs to, and is empty for the main function.

def Input : GraphOp<"input", [Internal, Effect]> {
  let summary = "A value that each run supplies. It binds the symbols in its shape.";
  let arguments = (ins Text:$name, Text:$type, Text:$function);
}

def DefaultInput : GraphOp<"default_input", [Internal, Effect]> {
  let summary = "An input that is `value` in the runs that leave it out.";
  let arguments = (ins Text:$name, SizeList:$shape, Elements:$value, Text:$function);
}

def Output : GraphOp<"output", [Internal, Effect, Containers]> {
  let summary = "A value that each run returns.";
  let arguments = (ins Mixed:$value, Text:$name, Text:$function);
  let results = (outs);
}

// These two are gone before any pass runs: see compiler/specialize.cpp.

def Variable : GraphOp<"variable", [Internal, Effect]> {
  let summary = "A value that lasts from run to run. Each use reads it at that point.";
  let description = [{ `role` is "state" for one that `reset_state` clears, and otherwise empty. }];
  let arguments = (ins Text:$name, Elements:$initial, Text:$role);
}

def Assign : GraphOp<"assign", [Internal, Effect, Containers]> {
  let summary = "Changes what the later uses of a variable read.";
  let arguments = (ins AnyData:$variable, AnyData:$value, Text:$function);
  let results = (outs);
}

def Deferred : GraphOp<"deferred", [Internal, Containers]> {
  let summary = "A model that can be imported only once more is known of its inputs.";
  let description = [{ `types` lists the results', with spaces between them. }];
  let arguments = (ins Many<Mixed>:$inputs, Text:$types);
  let results = (outs Many<Mixed>:$results);
}

// For these two, `module` holds the bytes of a .tosa file, and `types` is as for `deferred`.
def CallRegion : GraphOp<"call_region", [Internal]> {
  let summary = "A part of a graph that was split off for an accelerator.";
  let arguments = (ins Mixed:$module, Many<Mixed>:$inputs, Text:$name, Text:$types);
  let results = (outs Many<Mixed>:$results);
}

def RunDelegate : GraphOp<"run_delegate", [Internal, RuntimeOp, NoGradient]> {
  let summary = "Hands a region to the user's delegate. The names are bytes too.";
  let arguments = (ins Mixed:$delegate, Mixed:$region, Mixed:$module, Many<Mixed>:$inputs,
                   Text:$types);
  let results = (outs Many<Mixed>:$results);
}

def Constant : GraphOp<"constant", [Internal]> {
  let summary = "Fixed elements. Only small ones are held in the IR.";
  let arguments = (ins Elements:$value);
}

def Stitched : GraphOp<"stitched", [Internal, OwnBuilder]> {
  let summary = "Ops that run as one kernel. The body reads nothing but its arguments.";
  let arguments = (ins Many<Mixed>:$inputs);
  let regions = (region AnyRegion:$body);
}

def FusionGroup : GraphOp<"fusion_group", [Internal, OwnBuilder]> {
  let summary = "`stitched` ops, its stages, that run as one kernel with the schedule `kind`.";
  let description = [{ The stages read outer values directly. See backend/common/fusion_group.h. }];
  let arguments = (ins Text:$kind);
  let results = (outs Many<Mixed>:$results);
  let regions = (region AnyRegion:$body);
}
