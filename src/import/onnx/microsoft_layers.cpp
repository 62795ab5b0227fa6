// The norms, activations and products that ONNX Runtime's optimiser fuses.
#include "import/onnx/heads.h"

#include "base/element.h"

namespace sartor::onnx {
namespace {

constexpr float usual_epsilon = 1e-12F;

Tensor wide(const Tensor &x) {
  return x && computed_type(x.dtype()) != x.dtype() ? astype(x, computed_type(x.dtype())) : x;
}

/// `x` plus an input that may be left out, and that must not widen it.
Tensor plus_input(Node &n, const Tensor &x, size_t index) {
  Tensor term = wide(n.optional_input(index));
  return term ? conform_to(x + term, x.shape()) : x;
}

template <bool is_centred>
Results skip_norm(Node &n) {
  double epsilon = n.real("epsilon", usual_epsilon);
  Tensor sum = plus_input(n, wide(n.input(0)), is_centred ? 4 : 3);
  n.input(1);
  sum = plus_input(n, sum, 1);
  Tensor scale = wide(n.input(2));
  Tensor y = is_centred ? layer_norm(sum, scale, wide(n.optional_input(3)), -1, epsilon)
                        : rms_norm(sum, scale, -1, epsilon);
  Tensor centre = is_centred
                      ? mean(sum, -1, true)
                      : broadcast_to(scalar_like(sum, 0),
                                     joined(sublist(sum.shape(), 0, sum.rank() - 1), Shape{1}));
  Tensor inverse = rsqrt(mean(square(sum - centre), -1, true) + epsilon);
  return std::vector{astype(y, n.input(0).dtype()), centre, inverse,
                     astype(sum, n.input(0).dtype())};
}

Results simplified_norm(Node &n) {
  n.ignore("stash_type"); // No type is narrower than float32 here.
  Tensor x = wide(n.input(0));
  int64_t axis = normalize_axis(n.integer("axis", -1), x.rank());
  double epsilon = n.real("epsilon", 1e-5F);
  Tensor y = astype(rms_norm(x, astype(n.input(1), x.dtype()), axis, epsilon), n.input(1).dtype());
  return std::vector{y, rsqrt(mean(square(x), axis_range(axis, x.rank()), true) + epsilon)};
}

Results embedding_norm(Node &n) {
  n.ignore("mask_index_type"); // It only says whether that output is used.
  Tensor words = n.input(0), positions = n.optional_input(8), mask = n.optional_input(7);
  expect_rank("input_ids", words, 2);
  Tensor sum = wide(take(n.input(2), words, 0));
  sum = sum + wide(take(n.input(3), positions ? positions : iota(n.graph, words.dim(1)), 0));
  if (n.optional_input(1) || n.optional_input(4)) sum = sum + wide(take(n.input(4), n.input(1), 0));
  std::array parameters{wide(n.input(5)), wide(n.input(6))};
  Tensor y = layer_norm(sum, parameters[0], parameters[1], -1, n.real("epsilon", usual_epsilon));
  Tensor lengths = mask
                       ? sartor::sum(astype(equal(mask, 1), DType::int32), 1)
                       : broadcast_to(constant(n.graph, Array::scalar(int32_t{0})), {words.dim(0)});
  return std::vector{astype(y, n.input(2).dtype()), astype(lengths, DType::int32),
                     astype(sum, n.input(2).dtype())};
}

template <bool is_fast>
Results biased_gelu(Node &n) {
  return astype(gelu(plus_input(n, wide(n.input(0)), 1), is_fast ? "tanh" : "none"),
                n.input(0).dtype());
}

Results quick_gelu(Node &n) {
  Tensor x = wide(n.input(0));
  return astype(x * sigmoid(x * n.real("alpha", 1.702F)), n.input(0).dtype());
}

Results fused_matmul(Node &n) {
  auto operand = [&](size_t index, std::string_view moves_batch) {
    Tensor x = n.input(index);
    if (!n.flag(moves_batch)) return x;
    if (x.rank() < 3) fail(moves_batch, " needs rank 3 or more, got ", x.type());
    return transpose(x, joined(axis_range(1, x.rank() - 1), Ints{0, x.rank() - 1}));
  };
  Tensor a = operand(0, "transBatchA");
  return gemm(a, operand(1, "transBatchB"), {},
              {n.real("alpha", 1), 1, n.flag("transA"), n.flag("transB")});
}

} // namespace

std::vector<Rule> microsoft_layer_rules() {
  return {
      // ONNX Runtime has this one in the default domain.
      {"SimplifiedLayerNormalization", 1, simplified_norm},
      {"com.microsoft.BiasGelu", 1, biased_gelu<false>},
      {"com.microsoft.EmbedLayerNormalization", 1, embedding_norm},
      {"com.microsoft.FastGelu", 1, biased_gelu<true>},
      {"com.microsoft.FusedMatMul", 1, fused_matmul},
      {"com.microsoft.Gelu", 1, [](Node &n) -> Results { return gelu(n.input(0)); }},
      {"com.microsoft.QuickGelu", 1, quick_gelu},
      {"com.microsoft.SkipLayerNormalization", 1, skip_norm<true>},
      {"com.microsoft.SkipSimplifiedLayerNormalization", 1, skip_norm<false>},
  };
}

} // namespace sartor::onnx
