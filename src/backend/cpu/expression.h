// Emits the elementwise ops that are fused into a kernel, before its fusion root (the prologue) or
// after it (the epilogue). See backend/common/region.h.
#pragma once

#include "backend/cpu/iteration.h"

#include <unordered_map>

namespace sartor::codegen::cpu {

/// A prologue or an epilogue: the elementwise ops and lookups (such as gathers) that compute
/// `result`, a tensor inside the kernel's region. It can be emitted at any position of `shape`, to
/// which `result` broadcasts.
class Expression {
public:
  Expression(Kernel &kernel, const Tensor &result, Shape shape);

  /// For an epilogue, `root_result` is the fusion root's value at `position`. May return a scalar
  /// if all lanes are equal.
  Value emit(const Position &position, const Lanes &lanes, const Value &root_result = {}) const;
  struct Place {
    Position position;
    Lanes lanes;
    Value root_result = {};
  };
  /// `emit` for several places of one vector width. A costly op, whose instructions form one long
  /// dependency chain, is applied to all of them at once, so that their chains overlap.
  Values emit_together(std::span<const Place> places) const;
  /// Like `emit`, but reads each of `operands()` from the matching entry of `copies`, such as a
  /// transposed copy in scratch.
  Value emit_from(const std::vector<Access> &copies, const Position &position, const Lanes &lanes,
                  const Value &root_result = {}) const;
  /// The tensors that are loaded directly at the position, rather than through a lookup.
  const std::vector<Access> &operands() const { return operands_; }

  /// The strides of every access, for `merge_axes`.
  const std::vector<StridedView> &views() const { return views_; }
  /// The rough number of instructions for one vector.
  int cost() const { return cost_; }
  /// Whether vectors along `axis` need only contiguous loads, broadcasts and contiguous stores, so
  /// that any vector width works.
  bool is_plain_along(int64_t axis, const Access &output) const;
  /// Likewise for the loads alone. A gather qualifies if its index is the same in all lanes.
  bool loads_plainly_along(int64_t axis) const;

private:
  struct Point {
    const Position &position;
    const Lanes &lanes;
    const Value &root_result;
    const std::vector<Access> &operands;
    /// The results of the steps so far.
    Values values;
  };
  using Step = std::function<Value(const Point &)>;

  /// A step that `emit_together` applies to a concatenation of vectors: a float32 op of one
  /// operand.
  struct CostlyStep {
    Node node;
    size_t operand;
  };

  /// Adds the steps that compute `tensor`, unless they exist, and returns the index of the last.
  size_t add(const Tensor &tensor);
  Step step_for(const Tensor &tensor);
  Step gather_step(const Node &node);
  /// For `iota` and `sizes`, whose values follow from the position.
  Step counting_step(const Node &node);
  /// Broadcasts the access to `shape_`, and records its view and its cost.
  Access follow(Access access);

  Kernel &kernel_;
  Shape shape_;
  std::vector<Step> steps_;
  std::unordered_map<size_t, CostlyStep> costly_steps_;
  std::unordered_map<const void *, size_t> numbers_;
  std::vector<Access> operands_;
  std::vector<StridedView> views_;
  /// The views of the gathers' indices, and whether any index is computed instead.
  std::vector<StridedView> index_views_;
  bool computes_indices_ = false;
  int cost_ = 0;
};

/// A region's epilogue, followed by the store of its result.
class Epilogue {
public:
  explicit Epilogue(Kernel &kernel)
      : expression_(kernel, kernel.region.computed, kernel.region.computed.shape()),
        output_(kernel.output()) {}

  void emit(const Position &position, const Lanes &lanes, const Value &root_result) const {
    store(output_, position, lanes, expression_.emit(position, lanes, root_result));
  }
  void emit_together(std::span<const Expression::Place> places) const;
  /// Moves the result's base address, for the stores that are emitted from now on.
  void store_at(const Pointer &base) { output_.base = base; }
  std::vector<StridedView> views() const {
    return joined(expression_.views(), std::vector{output_.view});
  }
  /// The operands that the epilogue loads directly, and its output.
  std::vector<Access> accesses() const {
    return joined(expression_.operands(), std::vector{output_});
  }
  int cost() const { return expression_.cost() + 1; }
  bool is_plain_along(int64_t axis) const { return expression_.is_plain_along(axis, output_); }

private:
  Expression expression_;
  Access output_;
};

} // namespace sartor::codegen::cpu
