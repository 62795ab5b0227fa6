// Ops that make a tensor from numbers.
#include "import/torch/rules.h"

#include <numbers>

namespace sartor::torch {
namespace {

/// The `size` argument, or else the shape of `self`. Sartor's tensors have no strides.
Shape created_shape(Call &n) {
  n.ignore({"self", "stride", "physical_layout"});
  return n.has("size") ? n.sizes("size") : n.input().shape();
}

template <int64_t Number>
Results filled_with(Call &n) {
  return broadcast_to(number_tensor(n.graph, Value::of_integer(Number), n.result_type()),
                      created_shape(n));
}

Results import_full(Call &n) {
  return broadcast_to(n.converted(n.has("value") ? "value" : "fill_value", n.result_type()),
                      created_shape(n));
}

Tensor progression(const Graph &graph, const Dim &count, const Dim &start, const Dim &step) {
  Tensor steps = iota(graph, count);
  return start == 0 && step == 1 ? steps : steps * step + start;
}

/// A number that is a whole one, whether or not Python holds it as a float.
std::optional<Dim> whole_number(const Value &number) {
  if (number.kind != Value::Kind::real) return number.integer;
  bool is_whole =
      !number.tensor && std::abs(number.real) < 0x1p53 && number.real == std::trunc(number.real);
  return is_whole ? std::optional(Dim(static_cast<int64_t>(number.real))) : std::nullopt;
}

Results import_arange(Call &n) {
  Value start = n.has("start") ? n.value("start") : Value::of_integer(0), end = n.value("end");
  Value step = n.has("step") ? n.value("step") : Value::of_integer(1);
  auto apply = std::bind_front(apply_to_numbers, n.graph);
  using Numbers = std::vector<Value>;
  auto first = whole_number(start), last = whole_number(end), stride = whole_number(step);
  std::optional<Dim> count = n.scope->size(n.result_meta().sizes.at(0));
  if (first && last && stride && stride->is_constant() && *stride != 0)
    count = Dim::max((*last - *first + *stride - (stride->value() > 0 ? 1 : -1)) / *stride, 0);
  if (!count) {
    Value steps = apply("truediv", Numbers{apply("sub", Numbers{end, start}), step});
    count = Dim::max(apply("ceil", Numbers{steps}).integer, 0);
  }
  if (first && stride) return progression(n.graph, *count, *first, *stride);
  DType dtype = is_float(n.result_type()) ? DType::float64 : DType::int64;
  Tensor offsets = astype(iota(n.graph, *count), dtype);
  offsets = offsets * number_tensor(n.graph, step, dtype);
  return offsets + number_tensor(n.graph, start, dtype);
}

Results import_iota(Call &n) {
  n.ignore({"requires_grad"});
  return progression(n.graph, n.size("length"), n.size("start"), n.size("step"));
}

/// Each half counts from its own end, so that both ends are exact.
Tensor evenly_spaced(Call &n) {
  DType dtype = is_float(n.result_type()) ? working_type(n.result_type()) : DType::float64;
  Tensor start = with_dtype(n.operand("start"), dtype), end = with_dtype(n.operand("end"), dtype);
  Dim count = n.size("steps");
  Tensor index = iota(n.graph, count), is_early = less(index, Dim::max(count / 2, 1));
  Tensor offset = astype(where(is_early, index, index - (count - 1)), dtype);
  offset = offset * ((end - start) / Dim::max(count - 1, 1));
  return where(is_early, start, end) + offset;
}

Results import_eye(Call &n) {
  Dim rows = n.size("n");
  Tensor row = expand_dims(iota(n.graph, rows), 1);
  return equal(row, iota(n.graph, n.size("m", rows)));
}

/// `WindowShape` gives a window's value from the place in its period, which runs from 0 to 1.
template <Tensor (*WindowShape)(Call &, const Tensor &)>
Results window_function(Call &n) {
  Dim length = n.size("window_length"), period = n.flag("periodic", true) ? length : length - 1;
  Tensor index = astype(iota(n.graph, length), working_type(n.result_type()));
  Tensor values = WindowShape(n, index / Dim::max(period, 1));
  return where(equal(sizes(n.graph, {length}), 1), 1, values);
}

Tensor harmonic(const Tensor &place, int order) {
  return cos(place * (2 * std::numbers::pi * order));
}
Tensor hann_shape(Call &, const Tensor &place) { return 0.5 - harmonic(place, 1) * 0.5; }
Tensor hamming_shape(Call &n, const Tensor &place) {
  return n.real("alpha", 0.54) - harmonic(place, 1) * n.real("beta", 0.46);
}
Tensor blackman_shape(Call &, const Tensor &place) {
  Tensor first = 0.42 - harmonic(place, 1) * 0.5;
  return first + harmonic(place, 2) * 0.08;
}
Tensor bartlett_shape(Call &, const Tensor &place) { return 1 - abs(place * 2 - 1); }

} // namespace

std::vector<Rule> creation_rules() {
  return {
      {"aten._efficientzerotensor", filled_with<0>},
      {"aten.arange", import_arange},
      {"aten.bartlett_window", window_function<bartlett_shape>},
      {"aten.blackman_window", window_function<blackman_shape>},
      {"aten.empty", filled_with<0>},
      {"aten.empty_like", filled_with<0>},
      {"aten.empty_permuted", filled_with<0>},
      {"aten.empty_strided", filled_with<0>},
      {"aten.eye", import_eye},
      {"aten.fill", import_full},
      {"aten.full", import_full},
      {"aten.full_like", import_full},
      {"aten.hamming_window", window_function<hamming_shape>},
      {"aten.hann_window", window_function<hann_shape>},
      {"aten.linspace", [](Call &n) -> Results { return evenly_spaced(n); }},
      {"aten.logspace",
       [](Call &n) -> Results { return power(n.real("base", 10), evenly_spaced(n)); }},
      {"aten.new_empty", filled_with<0>},
      {"aten.new_empty_strided", filled_with<0>},
      {"aten.new_full", import_full},
      {"aten.new_ones", filled_with<1>},
      {"aten.new_zeros", filled_with<0>},
      {"aten.ones", filled_with<1>},
      {"aten.ones_like", filled_with<1>},
      {"aten.scalar_tensor", [](Call &n) -> Results { return n.converted("s", n.result_type()); }},
      {"aten.zero", filled_with<0>},
      {"aten.zeros", filled_with<0>},
      {"aten.zeros_like", filled_with<0>},
      {"prims.iota", import_iota},
  };
}

} // namespace sartor::torch
