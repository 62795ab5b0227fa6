def Cond : GraphOp<"cond", [OwnBuilder, Containers]> {
  let summary = "What `when_true` gives where the predicate holds, and else what `when_false` gives.";
  let description = [{
    Called as `cond(predicate, when_true, when_false)`. Only the chosen branch runs. A size on which
    the branches differ becomes a new symbol.
  }];
  let arguments = (ins Bools:$predicate, NewSizes:$symbols);
  let results = (outs Many<Mixed>:$results);
  let regions = (region AnyRegion:$when_true, AnyRegion:$when_false);
}

def WhileLoop : GraphOp<"while_loop", [OwnBuilder, Containers]> {
  let summary = "Replaces the carried values by `body` of them for as long as `condition` holds.";
  let description = [{
    Called as `while_loop(condition, body, initial)`; `for_loop(lower, upper, body, initial)` counts.
    The carried values keep their types and ranks. A size that changes becomes a new symbol.
  }];
  let arguments = (ins Many<Mixed>:$initial, NewSizes:$symbols);
  let results = (outs Many<Mixed>:$results);
  let regions = (region AnyRegion:$condition, AnyRegion:$body);
}
