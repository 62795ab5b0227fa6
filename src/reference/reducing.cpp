// Primitives that combine many elements into each of their results.
#include "reference/primitives.h"

#include "graph/rules.h"
#include "support/dtype/element.h"

namespace sartor::reference {
namespace {

/// Sets each element of `result` to the `kind` of reduction of what `visit_terms` adds for its
/// index.
template <typename VisitTerms>
Array accumulate(Array result, ReduceKind kind, VisitTerms visit_terms) {
  with_wide_type(result.dtype(), [&]<typename T>(T) {
    auto combine = combiner<T>(kind);
    T identity = get_element<T>(identity_of(kind, result.dtype()), 0);
    int64_t next = 0;
    for_each_index(result.shape(), [&](const Ints &index) {
      T total = identity;
      visit_terms(T{}, index, [&](T term) { total = combine(total, term); });
      set_element(result, next++, total);
    });
  });
  return result;
}

Array reduced(const Call &call) {
  auto op = call.op<ops::Reduce>();
  const Array &x = call.operands[0];
  Ints strides = row_major_strides(x.shape());
  Ints inner_shape = permute(x.shape(), op.axes);
  Ints inner_strides = permute(strides, op.axes);
  return accumulate(call.result(), op.kind, [&]<typename T>(T, const Ints &index, auto add) {
    for_each_index(inner_shape, [&](const Ints &inner) {
      add(get_element<T>(x, dot(index, strides) + dot(inner, inner_strides)));
    });
  });
}

Array multiplied(const Call &call) {
  const Array &a = call.operands[0];
  const Array &b = call.operands[1];
  Array result = call.result();
  int64_t rank = result.rank();
  Ints a_strides = broadcast_strides(a.shape(), rank);
  Ints b_strides = broadcast_strides(b.shape(), rank);
  int64_t a_step = std::exchange(a_strides[rank - 1], 0);
  int64_t b_step = std::exchange(b_strides[rank - 2], 0);
  return accumulate(result, ReduceKind::sum, [&]<typename T>(T, const Ints &index, auto add) {
    int64_t row = dot(index, a_strides);
    int64_t column = dot(index, b_strides);
    for (int64_t k = 0; k < a.shape().back(); ++k)
      add(times(get_element<T>(a, row + k * a_step), get_element<T>(b, column + k * b_step)));
  });
}

/// The pixels under one output's window.
struct Window {
  template <typename Op>
  Window(const Call &call, const Op &op, Ints kernel_sizes)
      : input(call.operands[0].shape()), kernel(std::move(kernel_sizes)), strides(op.strides),
        dilations(op.dilations), before(call.evaluate(op.before)) {}

  /// Calls `visit` with the number of each tap that is inside, and the offset of its first channel.
  template <typename Visit>
  void for_each_tap(const Ints &output, Visit visit) const {
    int64_t number = 0;
    for_each_index(kernel, [&](const Ints &tap) {
      int64_t pixel = output[0];
      bool inside = true;
      for (size_t i = 0; i < kernel.size(); ++i) {
        int64_t position = output[i + 1] * strides[i] - before[i] + tap[i] * dilations[i];
        inside = inside && position >= 0 && position < input[i + 1];
        pixel = pixel * input[i + 1] + position;
      }
      if (inside) visit(number, pixel * input.back());
      ++number;
    });
  }

  Ints input, kernel, strides, dilations, before;
};

Array convolved(const Call &call) {
  auto op = call.op<ops::Convolve>();
  const Array &x = call.operands[0];
  const Array &weights = call.operands[1];
  Window window(call, op, kernel_of(op.weights));
  int64_t taps = element_count(window.kernel);
  int64_t depth = weights.shape()[1];
  return accumulate(call.result(), ReduceKind::sum,
                    [&]<typename T>(T, const Ints &index, auto add) {
                      int64_t channel = index.back();
                      int64_t group = channel / (weights.shape()[0] / op.groups);
                      window.for_each_tap(index, [&](int64_t tap, int64_t pixel) {
                        for (int64_t c = 0; c < depth; ++c)
                          add(times(get_element<T>(x, pixel + group * depth + c),
                                    get_element<T>(weights, (channel * depth + c) * taps + tap)));
                      });
                    });
}

Array pooled(const Call &call) {
  auto op = call.op<ops::Pool>();
  Window window(call, op, op.kernel);
  return accumulate(call.result(), op.kind, [&]<typename T>(T, const Ints &index, auto add) {
    window.for_each_tap(index, [&](int64_t, int64_t pixel) {
      add(get_element<T>(call.operands[0], pixel + index.back()));
    });
  });
}

} // namespace

std::vector<Primitive> reducing_primitives() {
  return {{ops::Reduce::def, reduced},
          {ops::BatchMatmul::def, multiplied},
          {ops::Convolve::def, convolved},
          {ops::Pool::def, pooled}};
}

} // namespace sartor::reference
