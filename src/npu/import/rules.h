// The interface of the rules that import TOSA operators. A rule may assume a valid operator.
#pragma once

#include "graph/rules.h"
#include "npu/tosa/module.h"
#include "support/dtype/element.h"

namespace sartor::tosa {

struct Call {
  const Tensor &operator[](size_t index) const { return inputs[index]; }
  /// The elements of a shape operand.
  Ints sizes(size_t index) const { return get_elements<int64_t>(*values[index].data); }
  /// Whether an operand is a constant of zeros.
  bool is_zero(size_t index) const {
    return values[index].data &&
           std::ranges::all_of(get_elements<double>(*values[index].data), std::logical_not());
  }
  /// A one-element operand as a scalar, or an empty handle if it is a constant zero.
  Tensor zero_point(size_t index) const {
    return is_zero(index) ? Tensor() : reshape(inputs[index], {});
  }

  Graph graph;
  const Attributes &attributes;
  std::vector<Tensor> inputs;
  /// The TOSA type of each input, with its data if it is constant.
  std::vector<Value> values;
  /// The declared type of the first output.
  const Value &result;
};

struct Results : std::vector<Tensor> {
  Results(const Tensor &tensor) : vector{tensor} {}
  Results(const Tensor &first, const Tensor &second) : vector{first, second} {}
};

using Rules = std::map<Code, std::function<Results(const Call &)>>;

// One table for each file.
Rules elementwise_rules();
Rules movement_rules();
Rules contraction_rules();
Rules resize_rules();

/// Casts `x`, unless it has that type already.
inline Tensor as(const Tensor &x, DType dtype) { return x.dtype() == dtype ? x : astype(x, dtype); }
/// Widens a storage-only type to the type in which it is computed.
inline Tensor computable(const Tensor &x) {
  return is_storage(x.dtype()) ? astype(x, computed_type(x.dtype())) : x;
}
/// Casts `x` to `dtype`, and subtracts the zero point if there is one.
inline Tensor centred(const Tensor &x, const Tensor &zero_point, DType dtype) {
  Tensor wide = as(x, dtype);
  return zero_point ? wide - as(zero_point, dtype) : wide;
}
inline bool ignores_nan(const Call &call) {
  return call.attributes.nan_mode == NanMode::ignore && is_float(call[0].dtype());
}

} // namespace sartor::tosa
