def WhileLoop : GraphOp<"while_loop", [OwnBuilder]> {
  let summary = "Replaces the carried values by `body` of them for as long as `condition` holds.";
  let description = [{
    Called as `while_loop(condition, body, initial)`. Both functions take the carried values, and
    may use any tensor built before the loop. The carried values keep their types and shapes.
  }];
  let arguments = (ins Many<Mixed>:$initial);
  let results = (outs Many<Mixed>:$results);
  let regions = (region AnyRegion:$condition, AnyRegion:$body);
}
