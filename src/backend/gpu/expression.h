// Emits the fused elementwise code around a GPU kernel's fusion root, for one element at a time.
// See backend/common/region.h.
#pragma once

#include "backend/gpu/kernel.h"

namespace sartor::codegen::gpu {

/// A prologue or an epilogue: the elementwise ops and lookups (such as gathers) that compute
/// `root`, at any position of a shape to which `root` broadcasts. `root` is any tensor inside the
/// region, and not the fusion root. The region must outlive the expression.
class Expression {
public:
  /// `held` is an optional operand of the region that is not in memory, such as the previous
  /// stage's result in a fusion group. The caller supplies its value to `emit`.
  Expression(const Region &region, const Tensor &root, Shape shape, Tensor held = {});

  /// The values of the fusion root's result and of the `held` tensor at the position. Each may be
  /// null if the expression does not use it.
  struct Given {
    Value fusion_root, held;
  };
  Value emit(Kernel &kernel, const Position &position, const Given &given = {}) const;

  /// The strides of all the expression's accesses, for `merge_axes`.
  const std::vector<StridedView> &views() const { return views_; }

private:
  struct Point {
    Kernel &kernel;
    const Position &position;
    const Given &given;
    /// The results of the steps so far.
    Values values;
  };
  using Step = std::function<Value(const Point &)>;

  size_t add(const Tensor &tensor);
  Step step_for(const Tensor &tensor);
  Step load_step(const Tensor &outer, const StridedView &view);
  Step gather_step(const Node &node);
  /// For `iota` and `sizes`, whose values follow from the position.
  Step counting_step(const Node &node);
  /// Broadcasts the view to `shape_`, and records it.
  StridedView follow(const StridedView &view);

  const Region &region_;
  Shape shape_;
  Tensor held_;
  std::vector<Step> steps_;
  std::unordered_map<const void *, size_t> numbers_;
  std::vector<StridedView> views_;
};

/// Applies a region's epilogue to one element of the fusion root's result, and stores the result.
class Epilogue {
public:
  explicit Epilogue(const Region &region)
      : region_(region), expression_(region, region.computed, region.computed.shape()) {}

  void emit(Kernel &kernel, const Position &position, const Value &fusion_root) const {
    Value value = expression_.emit(kernel, position, {fusion_root, {}});
    kernel.write(region_.stitched.result())
        .store(position.offset_in(kernel.code, region_.store), value);
  }
  std::vector<StridedView> views() const {
    return joined(expression_.views(), std::vector{region_.store});
  }

private:
  const Region &region_;
  Expression expression_;
};

} // namespace sartor::codegen::gpu
