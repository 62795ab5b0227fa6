// Adds operators to a module, within a target's rank and list length.
#pragma once

#include "npu/tosa/target.h"

namespace sartor::tosa {

class ModuleBuilder {
public:
  explicit ModuleBuilder(const Target &target) : target(target) {}
  ModuleBuilder(const ModuleBuilder &) = delete;
  ModuleBuilder &operator=(const ModuleBuilder &) = delete;

  DType dtype(ValueId x) const { return module[x].dtype; }
  Ints shape(ValueId x) const { return module[x].shape; }
  bool fits(const Ints &shape) const { return std::ssize(shape) <= target.max_rank(); }

  void add(Operator op);
  ValueId add(Code code, const ValueIds &inputs, DType dtype, const Ints &shape,
              const Attributes &attributes = {});
  /// The operator of the current body that gives `x`.
  std::optional<Operator> producer(ValueId x) const;
  /// `fill` adds the body's operators, and gives its outputs.
  Body body(const ValueIds &inputs, const std::function<ValueIds()> &fill);

  /// Takes back the operators that `action` added if it throws.
  void attempt(const std::function<void()> &action);

  /// A constant of the shape [1].
  ValueId scalar(DType dtype, double value);
  ValueId like(ValueId x, double value) { return scalar(dtype(x), value); }

  // These broadcast, and give an operand of lower rank axes of size 1 in front.
  ValueId unary(Code code, ValueId x, const Attributes &attributes = {});
  ValueId binary(Code code, ValueId a, ValueId b);
  ValueId select(ValueId condition, ValueId a, ValueId b);
  ValueId cast(ValueId x, DType to);
  ValueId clamped(ValueId x, double lowest, double highest);
  /// By a factor of 1.
  ValueId rescaled(ValueId x, DType to, const Attributes &attributes = {});

  // Each of these leaves out an operator that would do nothing.
  ValueId reshaped(ValueId x, const Ints &shape);
  ValueId transposed(ValueId x, const Ints &order);
  ValueId sliced(ValueId x, const Ints &starts, const Ints &sizes);
  /// `pads` has a pair for each axis.
  ValueId padded(ValueId x, const Ints &pads, ValueId value);
  ValueId tiled(ValueId x, const Ints &multiples);
  ValueId joined_along(ValueIds parts, int64_t axis);

  const Target &target;
  Module module;
  /// That of the operators to come.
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

/// The sizes before, on and after the axes from `first` up to `end`, each made one.
Ints three_parts(const Ints &shape, int64_t first, int64_t end);

} // namespace sartor::tosa
