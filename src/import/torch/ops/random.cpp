// Random numbers and dropout. They have PyTorch's distributions, and not its values.
#include "import/torch/rules.h"

#include <numbers>

namespace sartor::torch {
namespace {

/// The `size` or `shape` argument, or else the shape of `self`.
Shape drawn_shape(Call &n) {
  n.ignore({"stride", "requires_grad"});
  return n.has("self") ? n.input().shape() : n.sizes(n.has("shape") ? "shape" : "size");
}

/// From 0 to just below 1.
Tensor unit_draws(Call &n, const Shape &shape, DType dtype = DType::float32) {
  return random_uniform(n.random_state(), shape, 0, 1, dtype)[0];
}

Tensor normal_draws(Call &n, const Shape &shape) {
  return random_normal(n.random_state(), shape, 0, 1, working_type(n.result_type()))[0];
}

/// Of rate 1, and above 0.
Tensor exponential_draws(Call &n, const Shape &shape, DType dtype) {
  return maximum(-log1p(-unit_draws(n, shape, dtype)), 0x1p-64);
}

/// Uniform in uint64.
Tensor word_draws(Call &n, const Shape &shape) {
  Tensor high = astype(random_bits(n.random_state(), shape)[0], DType::uint64);
  high = left_shift(high, 32);
  return high + astype(random_bits(n.random_state(), shape)[0], DType::uint64);
}

Results import_uniform(Call &n) {
  double low = n.real("from", n.real("low", 0)), high = n.real("to", n.real("high", 1));
  if (low == high) return broadcast_to(n.operand("from", low), drawn_shape(n));
  return random_uniform(n.random_state(), drawn_shape(n), low, high, n.result_type())[0];
}

Results import_normal(Call &n) {
  Tensor average = n.operand("mean", 0), deviation = n.operand("std", 1);
  bool is_sized = n.has("self") || n.has("size") || n.has("shape");
  Shape shape = is_sized ? drawn_shape(n) : broadcast_shapes(average.shape(), deviation.shape());
  return normal_draws(n, shape) * deviation + average;
}

Results import_log_normal(Call &n) {
  return exp(normal_draws(n, drawn_shape(n)) * n.real("std", 2) + n.real("mean", 1));
}

Results import_exponential(Call &n) {
  return exponential_draws(n, drawn_shape(n), working_type(n.result_type())) / n.real("lambd", 1);
}

Results import_geometric(Call &n) {
  return floor(exponential_draws(n, drawn_shape(n), DType::float32) / -std::log1p(-n.real("p"))) +
         1;
}

Results import_cauchy(Call &n) {
  Tensor angle =
      (unit_draws(n, drawn_shape(n), working_type(n.result_type())) - 0.5) * std::numbers::pi;
  return tan(angle) * n.real("sigma", 1) + n.real("median", 0);
}

Results import_randint(Call &n) {
  Dim low = n.size("low", 0);
  Tensor range = astype(n.converted("high", DType::int64) - low, DType::uint64);
  return astype(remainder(word_draws(n, drawn_shape(n)), range), DType::int64) + low;
}

Results import_bernoulli(Call &n) {
  Tensor draws = unit_draws(n, drawn_shape(n));
  const char *chance = n.overload() == "default" || n.overload() == "out" ? "self" : "p";
  return n.has(chance) ? less(draws, n.converted(chance, DType::float32)) : less(draws, 0.5);
}

/// Without replacement, the classes race, each with an exponential time of its own rate.
Results import_multinomial(Call &n) {
  Tensor weights = n.converted("self", working_type(n.input().dtype()));
  Dim count = n.size("num_samples");
  if (n.flag("replacement")) return random_categorical(n.random_state(), log(weights), count)[0];
  return top_k(weights / exponential_draws(n, weights.shape(), weights.dtype()), count)[1];
}

Tensor kept_draws(Call &n, const Shape &shape, double rate) {
  return greater_equal(unit_draws(n, shape), rate);
}

Tensor scaled_where_kept(const Tensor &x, const Tensor &is_kept, double rate) {
  return x * (astype(is_kept, x.dtype()) * (rate == 1 ? 0 : 1 / (1 - rate)));
}

Results import_native_dropout(Call &n) {
  double rate = n.real("p");
  if (!n.flag("train", true)) rate = 0;
  Tensor x = n.operand("input");
  if (!n.needs(1)) return dropped_out(n, x, rate);
  if (rate == 0) return Tensors{x, broadcast_to(scalar_like(x, 1), x.shape())};
  Tensor is_kept = kept_draws(n, x.shape(), rate);
  return Tensors{scaled_where_kept(x, is_kept, rate), is_kept};
}

/// `IsAlpha` keeps the mean and the variance that SELU gives.
template <bool DropsChannels, bool IsAlpha>
Results import_dropout(Call &n) {
  Tensor x = n.operand("input");
  double rate = n.real("p");
  // Outside training the op gives its input itself, and so shares its memory.
  if (!n.flag("train") || rate == 0) return n.first();
  if (rate == 1 || !(DropsChannels || IsAlpha)) return dropped_out(n, x, rate);
  Shape shape = x.shape();
  for (int64_t axis = 2; DropsChannels && axis < x.rank(); ++axis) shape[axis] = 1;
  Tensor is_kept = kept_draws(n, shape, rate);
  if (!IsAlpha) return scaled_where_kept(x, is_kept, rate);
  constexpr double saturation = -1.7580993408473766;
  double scale = 1 / std::sqrt((saturation * saturation * rate + 1) * (1 - rate));
  return (where(is_kept, x, saturation) - saturation * rate) * scale;
}

/// Also gives each element's slope, which the backward pass reads as `noise`.
Tensors randomly_leaky(Call &n) {
  Tensor x = n.operand(), noise = n.optional_input("noise");
  double low = n.real("lower", 1.0 / 8), high = n.real("upper", 1.0 / 3);
  if (!n.flag("training")) return {leaky_relu(x, (low + high) / 2), noise};
  Tensor slopes = unit_draws(n, x.shape(), x.dtype()) * (high - low) + low;
  slopes = where(less_equal(x, 0), slopes, 1);
  return {x * slopes, slopes};
}

Results import_rrelu(Call &n) {
  Tensors results = randomly_leaky(n);
  if (n.has("noise") && n.flag("training")) write_to(n.value("noise"), results[1]);
  return results[0];
}

} // namespace

Tensor dropped_out(Call &n, const Tensor &x, double rate) {
  return rate == 0 ? x : rate == 1 ? x * 0 : dropout(n.random_state(), x, rate)[0];
}

std::vector<Rule> random_rules() {
  return {
      {"aten.alpha_dropout", import_dropout<false, true>},
      {"aten.bernoulli", import_bernoulli},
      {"aten.cauchy", import_cauchy},
      {"aten.dropout", import_dropout<false, false>},
      {"aten.exponential", import_exponential},
      {"aten.feature_alpha_dropout", import_dropout<true, true>},
      {"aten.feature_dropout", import_dropout<true, false>},
      {"aten.geometric", import_geometric},
      {"aten.log_normal", import_log_normal},
      {"aten.multinomial", import_multinomial},
      {"aten.native_dropout", import_native_dropout},
      {"aten.normal", import_normal},
      {"aten.normal_functional", import_normal},
      {"aten.rand", import_uniform},
      {"aten.rand_like", import_uniform},
      {"aten.randint", import_randint},
      {"aten.randint_like", import_randint},
      {"aten.randn", [](Call &n) -> Results { return normal_draws(n, drawn_shape(n)); }},
      {"aten.randn_like", [](Call &n) -> Results { return normal_draws(n, drawn_shape(n)); }},
      {"aten.randperm", [](Call &n) -> Results { return argsort(word_draws(n, {n.size("n")})); }},
      {"aten.rrelu", import_rrelu},
      {"aten.rrelu_with_noise", import_rrelu},
      {"aten.rrelu_with_noise_functional", [](Call &n) -> Results { return randomly_leaky(n); }},
      {"aten.uniform", import_uniform},
      {"prims.normal", import_normal},
      {"prims.uniform", import_uniform},
  };
}

} // namespace sartor::torch
