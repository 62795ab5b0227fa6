class ListOp<string mnemonic, string summary_, list<Trait> traits_ = [RuntimeOp]>
    : GraphOp<mnemonic, !listconcat([Containers], traits_)> {
  let summary = summary_;
}

def MakeList : ListOp<"make_list", "A list of tensors of one element type, and of any shapes.",
                      [RuntimeOp, OwnGradient]> {
  let description = [{ `graph.empty_list(dtype)` gives an empty one. Lists never change. }];
  let arguments = (ins Many<AnyData>:$arrays);
}

def ListLength : ListOp<"list_length", "The number of tensors, as an int64 scalar."> {
  let arguments = (ins Mixed:$tensors);
}

def ListPush : ListOp<"list_push", "The list with x at its end.", [RuntimeOp, OwnGradient]> {
  let arguments = (ins AnyData:$tensors, AnyData:$x);
}

def ListPop : ListOp<"list_pop", "The list without its last tensor, and that tensor.",
                     [Composite, OwnGradient]> {
  let arguments = (ins Mixed:$tensors, NewSizes:$symbols);
  let results = (outs Many<Mixed>:$results);
}

let description = [{ A negative position counts from the end; one out of range fails the run. }] in {
def ListInsert : ListOp<"list_insert", "The list with x before `position`.",
                        [RuntimeOp, OwnGradient]> {
  let arguments = (ins AnyData:$tensors, AnyData:$x, Indices:$position);
}

def ListErase : ListOp<"list_erase", "The list without the tensor at `position`.",
                       [RuntimeOp, OwnGradient]> {
  let arguments = (ins Mixed:$tensors, Indices:$position);
}

def ListGet : ListOp<"list_get", "The tensor at `position`, in a list of one rank.", [Composite]> {
  let arguments = (ins Mixed:$tensors, Indices:$position, NewSizes:$symbols);
}
}

class ListJoin<string mnemonic, string summary_> : ListOp<mnemonic, summary_, [Composite]> {
  let arguments = (ins Mixed:$tensors, Default<Int, "0">:$axis, NewSizes:$symbols);
}
def ListStack : ListJoin<"list_stack", "Joins the tensors of a list along a new axis.">;
def ListConcatenate : ListJoin<"list_concatenate", "Joins the tensors of a list along an axis.">;

def MakeOptional : ListOp<"make_optional", "An optional that holds x, a tensor or a list.",
                          [RuntimeOp, NoGradient]> {
  let description = [{ `graph.empty_optional(dtype)` gives one that holds nothing. }];
  let arguments = (ins Mixed:$x);
}

def HasValue : ListOp<"has_value", "Whether an optional holds something."> {
  let arguments = (ins Mixed:$optional);
}

def OptionalValue : ListOp<"optional_value", "What an optional holds; nothing fails the run.",
                           [Composite, NoGradient]> {
  let arguments = (ins Mixed:$optional, NewSizes:$symbols);
}

def EmptyContainer : ListOp<"empty_container", "An empty list or optional.", [Internal, RuntimeOp]> {
  let arguments = (ins Flag:$is_absent, Text:$type);
}

def AsList : ListOp<"as_list", "What an optional holds, as a list.", [Internal, RuntimeOp]> {
  let arguments = (ins Mixed:$optional);
}

def ListPick : ListOp<"list_pick", "A list of the tensor at `position`.",
                      [Internal, RuntimeOp, OwnGradient]> {
  let arguments = (ins Mixed:$tensors, Indices:$position);
}

def JoinedShape : ListOp<"joined_shape", "The shape for `join_list`.", [Internal, RuntimeOp]> {
  let arguments = (ins Mixed:$tensors, Int:$axis, Flag:$stacks);
}

def JoinList : ListOp<"join_list", "Stacks or concatenates a list into a shape that is known.",
                      [RuntimeOp, OwnGradient]> {
  let description = [{ `axis` counts from 0. Another shape fails the run. }];
  let arguments = (ins Mixed:$tensors, Int:$axis, Flag:$stacks, SizeList:$shape);
}
