def OrderRows : GraphOp<"order_rows", [Internal, RuntimeOp]> {
  let summary = "The positions of the first `count` elements of each row, were it sorted stably.";
  let arguments = (ins AnyData:$x, Size:$count, Flag:$descending);
}

class Sorting<string mnemonic, string summary_> : GraphOp<mnemonic, [Composite]> {
  let summary = summary_;
  let arguments = (ins AnyData:$x, Default<Int, "-1">:$axis, Default<Flag, "false">:$descending);
}
def Sort : Sorting<"sort", "Sorts along an axis."> {
  let description = [{ In either direction, equal elements keep their order and NaN comes last. }];
}
def Argsort : Sorting<"argsort", "The int64 indices of the elements in the order of `sort`.">;

def TopK : GraphOp<"top_k", [Composite]> {
  let summary = "The k largest elements along an axis, or the k smallest, and then their indices.";
  let description = [{ They come in the order of `sort`, the most extreme first. }];
  let arguments = (ins AnyData:$x, Size:$k, Default<Int, "-1">:$axis,
                   Default<Flag, "true">:$largest);
  let results = (outs Many<Mixed>:$values_and_indices);
}

def DistinctRows : GraphOp<"distinct_rows", [Internal, RuntimeOp]> {
  let summary = "Groups the equal rows of a matrix.";
  let description = [{
    Gives each group's first row, each row's group, each group's size, and the number of groups.
    The first three have an entry for each row, and are padded with zeros.
  }];
  let arguments = (ins AnyData:$x, Flag:$sorted, Flag:$equal_nan);
  let results = (outs Many<Mixed>:$results);
}

def Unique : GraphOp<"unique", [Composite]> {
  let summary = "The distinct entries along an axis; by default, x counts as flattened.";
  let description = [{ Unless `sorted`, they come in the order in which x first has them. }];
  let arguments = (ins AnyData:$x, Default<AxisSet, "null">:$axis, Default<Flag, "true">:$sorted,
                   Default<Flag, "true">:$equal_nan, NewSize:$count);
}

def UniqueAll : GraphOp<"unique_all", [Composite]> {
  let summary = "What `unique` gives, each one's first index, the inverse indices, and the counts.";
  let arguments = (ins AnyData:$x, Default<AxisSet, "null">:$axis, Default<Flag, "true">:$sorted,
                   Default<Flag, "false">:$equal_nan, NewSize:$count);
  let results = (outs Many<Mixed>:$results);
}
