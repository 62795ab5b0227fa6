def Arange : GraphOp<"arange", [Composite]> {
  let summary = "start, start + step and so on, up to but without `stop`, from scalars.";
  let description = [{
    With one operand it counts from 0 up to that, and by default the step is 1. The size is a new
    symbol, where `coordinates` keeps a size that is known. A step of 0 fails the run.
  }];
  let arguments = (ins Numbers:$start, Maybe<Numbers>:$stop, Maybe<Numbers>:$step, NewSize:$count);
}
