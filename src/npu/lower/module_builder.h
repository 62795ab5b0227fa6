// Adds operators to a TOSA module, within a target's limits on rank and tensor list length.
#pragma once

#include "npu/tosa/target.h"

namespace sartor::tosa {

class ModuleBuilder {
public:
  /// `target` must outlive the builder.
  explicit ModuleBuilder(const Target &target) : target(target) {}
  ModuleBuilder(const ModuleBuilder &) = delete;
  ModuleBuilder &operator=(const ModuleBuilder &) = delete;

  DType dtype(ValueId x) const { return module[x].dtype; }
  Ints shape(ValueId x) const { return module[x].shape; }
  /// Whether the target allows the shape's rank.
  bool fits(const Ints &shape) const { return std::ssize(shape) <= target.max_rank(); }

  void add(Operator op);
  ValueId add(Code code, const ValueIds &inputs, DType dtype, const Ints &shape,
              const Attributes &attributes = {});
  /// The operator in the current body that produces `x`. Empty if there is none, or if it has
  /// bodies.
  std::optional<Operator> producer(ValueId x) const;
  /// `fill` adds the body's operators, and gives its outputs.
  Body body(const ValueIds &inputs, const std::function<ValueIds()> &fill);

  /// Runs `action`. If it throws, the operators that it added are removed.
  void attempt(const std::function<void()> &action);

  /// A constant of the shape [1].
  ValueId scalar(DType dtype, double value);
  /// A `scalar` with the element type of `x`.
  ValueId like(ValueId x, double value) { return scalar(dtype(x), value); }

  // These builders broadcast, and prepend axes of size 1 to an operand of lower rank.
  ValueId unary(Code code, ValueId x, const Attributes &attributes = {});
  ValueId binary(Code code, ValueId a, ValueId b);
  ValueId select(ValueId condition, ValueId a, ValueId b);
  ValueId cast(ValueId x, DType to);
  ValueId clamped(ValueId x, double lowest, double highest);
  /// A RESCALE with a scale of 1.
  ValueId rescaled(ValueId x, DType to, const Attributes &attributes = {});

  // These builders emit no operator where it would have no effect.
  ValueId reshaped(ValueId x, const Ints &shape);
  ValueId transposed(ValueId x, const Ints &order);
  ValueId sliced(ValueId x, const Ints &starts, const Ints &sizes);
  /// `pads` has the padding before and then after axis 0, then axis 1, and so on.
  ValueId padded(ValueId x, const Ints &pads, ValueId value);
  ValueId tiled(ValueId x, const Ints &multiples);
  /// Concatenates, in several steps if the target limits the length of a list.
  ValueId joined_along(ValueIds parts, int64_t axis);

  const Target &target;
  Module module;
  /// The source location given to the operators that are added next.
  std::string source_loc;

private:
  struct Scope {
    Body *body;
    std::map<ValueId, size_t> producers = {};
    std::map<std::pair<ValueId, Ints>, ValueId> reshapes = {};
  };
  Ints aligned(ValueIds &operands);

  Scope scope_{&module.main};
};

/// Collapses `shape` to three sizes: the axes before `first`, the axes in [first, end), and the
/// rest.
Ints three_parts(const Ints &shape, int64_t first, int64_t end);

} // namespace sartor::tosa
