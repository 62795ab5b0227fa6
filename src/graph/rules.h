// Helpers for writing type rules and decompositions. They hide MLIR's headers, so that rule files
// compile fast.
#pragma once

#include "graph/builder.h"
#include "graph/control_flow.h"
#include "graph/ops.h"
#include "sartor/sizes.h"
#include "support/message.h"
#include "support/shape/requirement.h"

namespace sartor {

/// Models write "to the end" as a huge bound, which no size reaches.
constexpr int64_t unbounded_size = int64_t{1} << 62;

/// The `role` of a variable that `reset_state` clears.
constexpr std::string_view state_role = "state";

/// The number of columns that share one row of the lookup table of a `dequantize_load`.
constexpr int64_t table_columns = 16;

/// For type rules. Throws if `requirement` is provably false, and adds a run-time check if it
/// cannot be decided.
void require(const Requirement &requirement);
/// Requires a == b. Returns `b` if it is a constant, and otherwise `a`. `rule` is the error
/// message, with a "{}" for each of `a` and `b`.
Dim require_equal(const Dim &a, const Dim &b, std::string rule);
/// Requires size >= 0.
void require_size(const Dim &size);
void require_broadcasts_to(const Shape &shape, const Shape &target);
Shape broadcast_shapes(const Shape &a, const Shape &b);

/// Returns the axes non-negative and sorted, or all axes if none are listed. Throws for a duplicate
/// or an axis out of range.
Ints resolve_axes(const Axes &axes, int64_t rank);
void expect_choice(std::string_view name, const std::string &value,
                   std::initializer_list<std::string_view> choices);
void expect_types(std::string_view what, const std::vector<Tensor> &actual,
                  const std::vector<Tensor> &expected);

template <typename T>
void expect_length(std::string_view name, const std::vector<T> &values, int64_t length) {
  if (std::ssize(values) != length) fail(name, " must have ", length, " entries, got ", values);
}

struct Inference {
  std::vector<TensorType> types;
  /// The requirements that must be checked at run time.
  std::vector<Requirement> requirements;
};

/// Checks `args` against the op's schema and type rule, and throws if they fail. Adds no op.
Inference infer_op(const OpDef &def, const OpArgs &args);
/// The type rules that elementwise ops share.
std::vector<TensorType> infer_broadcast(const OpDef &def, const OpArgs &args);
std::vector<TensorType> infer_compare(const OpDef &def, const OpArgs &args);

/// For an op with an unranked operand: infers the results' element types, and leaves them unranked
/// unless the op states its whole shape. Throws if none of the ranks that it tries suits the op.
std::vector<TensorType> infer_unranked(const OpDef &def, const OpArgs &args);

/// Adds an op that sets `symbols` at run time to the elements of a small integer tensor.
void bind_values(const Tensor &values, const Shape &symbols);
/// Adds a run-time check that does not come from an op's type rule. Adds nothing if the requirement
/// provably holds, and throws if it provably fails.
void add_check(const Graph &graph, const Requirement &requirement);
/// `x` reshaped to the symbolic `shape`, with run-time checks that each size equals its own.
Tensor conform_to(const Tensor &x, const Shape &shape);
/// The node's flag, integer and size attributes in order, as `RuntimeOpCall::arguments`. For a
/// runtime op: one that runs as C++ in src/runtime/ops, and not as a generated kernel.
Shape runtime_op_arguments(const Node &node);

/// A scalar constant with the element type of `x`, in the graph of `x`.
Tensor scalar_like(const Tensor &x, double value);

/// The index along one axis of `x`, in a shape that broadcasts to that of `x`.
Tensor positions_along(const Tensor &x, int64_t axis);

/// Swaps the last two axes.
Tensor transpose_matrices(const Tensor &x);
/// The axes before the last two.
Shape matrix_batch(const Shape &shape);

/// `x` with `axis` and all later axes merged into one.
Tensor flatten_from(const Tensor &x, int64_t axis);

// Defined with their op families.
/// For each axis of the result, the operand's axis, non-negative.
Ints permutation_of(const ops::Transpose &transpose);
/// Reduces a `gather_nd` to a `take` along axis 0: returns the data with its batch and indexed axes
/// merged into axis 0, and the index along that axis for each row of indices.
std::pair<Tensor, Tensor> indexed_rows(const ops::GatherNd &gather);
/// A tensor in the shape of `window.x` that holds `part` within the window, and zeros elsewhere.
Tensor placed_among_zeros(const Tensor &part, const ops::SliceView &window);
/// The strides of the result of `op`, from those of its operand.
template <typename Size>
std::vector<Size> window_strides(const ops::SlidingWindows &op, const std::vector<Size> &strides) {
  std::vector<Size> result{strides.front()};
  for (const Ints &steps : {op.strides, op.dilations})
    for (size_t i = 0; i < steps.size(); ++i) result.push_back(strides[i + 1] * steps[i]);
  result.push_back(strides.back());
  return result;
}
/// The permutation that moves axis 1 to the end.
Ints channels_last_order(int64_t rank);
/// The spatial sizes of [out, in, kernel...] weights. Throws unless their shape is static.
Ints kernel_of(const Tensor &weights);

} // namespace sartor
