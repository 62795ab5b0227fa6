#pragma once

#include "backend/cpu/iteration.h"

#include <unordered_map>

namespace sartor::codegen::cpu {

/// A prologue or an epilogue: the pointwise ops and lookups that give `root`, at any position of a
/// shape to which it broadcasts.
class Expression {
public:
  Expression(Kernel &kernel, const Tensor &root, Shape shape);

  /// `fusion_root` is the anchor's result there, for an epilogue. May give a scalar for all lanes.
  Value emit(const Position &position, const Lanes &lanes, const Value &fusion_root = {}) const;
  /// The same, but reading `copies` in place of `operands()`.
  Value emit_from(const std::vector<Access> &copies, const Position &position, const Lanes &lanes,
                  const Value &fusion_root = {}) const;
  /// What it loads by position alone.
  const std::vector<Access> &operands() const { return operands_; }

  /// Every way in which it steps through memory, for `merge_axes`.
  const std::vector<StridedView> &views() const { return views_; }
  /// The rough number of instructions for one vector.
  int cost() const { return cost_; }
  /// Whether vectors along `axis` need nothing but whole loads, broadcasts and stores, at any
  /// width.
  bool is_plain_along(int64_t axis, const Access &output) const;

private:
  struct Point {
    const Position &position;
    const Lanes &lanes;
    const Value &fusion_root;
    const std::vector<Access> &operands;
    /// The results of the steps so far.
    Values values;
  };
  using Step = std::function<Value(const Point &)>;

  size_t add(const Tensor &tensor);
  Step step_for(const Tensor &tensor);
  Step gather_step(const Node &node);
  Step counting_step(const Node &node);
  Access follow(Access access);

  Kernel &kernel_;
  Shape shape_;
  std::vector<Step> steps_;
  std::unordered_map<const void *, size_t> numbers_;
  std::vector<Access> operands_;
  std::vector<StridedView> views_;
  int cost_ = 0;
};

/// The end of every kernel: the epilogue, and the store of its result.
class Epilogue {
public:
  explicit Epilogue(Kernel &kernel)
      : expression_(kernel, kernel.region.computed, kernel.region.computed.shape()),
        output_(kernel.output()) {}

  void emit(const Position &position, const Lanes &lanes, const Value &fusion_root) const {
    store(output_, position, lanes, expression_.emit(position, lanes, fusion_root));
  }
  std::vector<StridedView> views() const {
    return joined(expression_.views(), std::vector{output_.view});
  }
  /// The memory that it reads by position, and that it writes.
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
