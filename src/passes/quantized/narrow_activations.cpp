#include "passes/quantized/quantized.h"

#include "graph/rules.h"
#include "passes/canonicalize/constants.h"
#include "passes/fusion/roles.h"
#include "passes/passes.h"
#include "passes/quantized/centred.h"

namespace sartor {
namespace {

void collect_roundings(const Block &block, std::vector<Node> &found) {
  for (const Node &node : block.nodes()) {
    if (node.is<ops::RoundTo>() && dtype_size(node.result().dtype()) == 1) found.push_back(node);
    for (const Block &region : node.regions()) collect_roundings(region, found);
  }
}

std::optional<int64_t> whole_scalar(const Tensor &x) {
  if (!is_constant(x) || x.rank() != 0) return std::nullopt;
  auto value = get_element<double>(constant_value(x), 0);
  return std::abs(value) <= exact_float_limit && value == std::trunc(value)
             ? std::optional(static_cast<int64_t>(value))
             : std::nullopt;
}

/// If no kernel reads the 8-bit result, passes it without its zero point, as int16 or float32.
void pass_centred(const Node &rounding) {
  auto op = ops::RoundTo::read(rounding.args());
  std::vector<Node> users = users_of(rounding.result());
  DType carrier = DType::float32;
  for (const Node &user : users) {
    DType wanted = user.is<ops::Astype>() ? user.result().dtype() : op.dtype;
    if (wanted != DType::float32 && wanted != DType::int16) return;
    if (wanted == DType::int16) carrier = wanted;
  }
  Tensor centred = build_before(rounding, [&] {
    SourceLocScope source_loc(rounding.graph(), rounding.source_loc());
    return std::vector{round_to(op.x, op.low, op.high, 0, carrier)};
  })[0];
  for (const Node &user : users)
    replace_node(user, build_before(user, [&] {
                   SourceLocScope source_loc(user.graph(), user.source_loc());
                   Tensor wide = astype(centred, user.result().dtype());
                   return std::vector{op.offset == 0 ? wide : wide + op.offset};
                 }));
}

bool is_quantized(const Tensor &x) {
  auto cast = match<ops::Astype>(x);
  return match<ops::RoundTo>(cast ? cast->x : x).has_value();
}

/// Simplifies (quantised + a) - a, and drops the round trip through int32 after a contraction that
/// is exact in floats.
Replacement without_detours(const Node &node) {
  if (auto op = node.as<ops::Subtract>(); op && whole_scalar(op->x2)) {
    if (whole_scalar(op->x2) == 0 && is_quantized(op->x1)) return op->x1;
    auto sum = match<ops::Add>(op->x1);
    if (sum && is_quantized(sum->x1) && whole_scalar(sum->x2) == whole_scalar(op->x2))
      return sum->x1;
  }
  auto cast = node.as<ops::Astype>();
  if (!cast || cast->dtype != DType::float32) return {};
  auto biased = match<ops::Add>(cast->x);
  Tensor sums = biased ? biased->x1 : cast->x;
  if (!is_exact_contraction(sums) || (biased && !is_constant(biased->x2))) return {};
  Tensor floats = match<ops::RoundTo>(sums).value().x;
  if (!biased) return floats;
  Array bias = constant_value(biased->x2);
  auto is_exact = [](int64_t value) { return std::abs(value) <= exact_float_limit; };
  if (!std::ranges::all_of(get_elements<int64_t>(bias), is_exact)) return {};
  return floats + converted(bias, DType::float32);
}

/// Wraps the activations of an integer contraction, which are at most 255 in magnitude, in a
/// `dequantize_load` of 8-bit or int16 values.
Tensor narrow_data(const Tensor &data, DType weights, DType bytes) {
  Viewed viewed(data);
  auto difference = match<ops::Subtract>(viewed.source);
  std::optional<int64_t> zero = difference ? whole_scalar(difference->x2) : 0;
  auto wide = match<ops::Astype>(difference ? difference->x1 : viewed.source);
  if (wide && zero && wide->x.dtype() == bytes && weights == DType::int8) {
    Tensor point =
        zero == 0 ? Tensor() : constant(graph_of(data), Array::scalar(static_cast<int32_t>(*zero)));
    return dequantize_load(viewed.applied_to(wide->x), {}, point, {}, DType::int32);
  }
  bool is_short = wide && !difference && wide->x.dtype() == DType::int16;
  return dequantize_load(
      viewed.applied_to(is_short ? wide->x : astype(viewed.source, DType::int16)), {}, {}, {},
      DType::int32);
}

Tensor loaded_as_bytes(const Centred &x) {
  Tensor zero = x.zero ? astype(x.zero, DType::int32) : Tensor();
  return dequantize_load(x.quantized, {}, zero, {}, DType::int32);
}

/// Centres before any views where it can, so that the producer's epilogue may do it.
Tensor loaded_as_int16(const Centred &x) {
  Viewed viewed(x.quantized);
  Tensor centred = x.has_one_zero()
                       ? viewed.applied_to(Centred{viewed.source, x.zero}.as(DType::int16))
                       : x.as(DType::int16);
  return dequantize_load(centred, {}, {}, {}, DType::int32);
}

/// Makes an int32 matmul of two centred activations read them as bytes or as int16. Its kernel
/// subtracts only scalar zero points, and only from bytes.
Tensor with_narrow_operands(const ops::BatchMatmul &op, const QuantizedKernels &kernels) {
  if (op.x1.dtype() != DType::int32) return {};
  std::optional<Centred> left = Centred::behind(op.x1), right = Centred::behind(op.x2);
  if (!left || !right) return {};
  auto is_plain = [](const Centred &x) { return is_byte(x.quantized.dtype()) && x.has_one_zero(); };
  bool takes_bytes =
      kernels.activation_type == kernels.bytes && is_plain(*left) && is_plain(*right);
  Tensor data =
      takes_bytes ? loaded_as_bytes(left->in_bytes(kernels.bytes)) : loaded_as_int16(*left);
  return batch_matmul(data, is_plain(*right) ? loaded_as_bytes(*right) : loaded_as_int16(*right));
}

/// Returns whether the graph has such a matmul.
bool narrow_matmuls_of_activations(const Graph &graph, const QuantizedKernels &kernels) {
  bool has_changed = false;
  rewrite(graph, [&](const Node &node) -> Replacement {
    auto op = node.as<ops::BatchMatmul>();
    Tensor narrowed =
        op && !match<ops::DequantizeLoad>(op->x2) ? with_narrow_operands(*op, kernels) : Tensor();
    if (!narrowed) return {};
    has_changed = true;
    return narrowed;
  });
  remove_dead_code(graph);
  return has_changed;
}

} // namespace

void pass_narrow_activations(const Graph &graph, const QuantizedKernels &kernels) {
  bool has_changed = narrow_matmuls_of_activations(graph, kernels);
  std::vector<Node> roundings;
  collect_roundings(body_of(graph), roundings);
  for (const Node &rounding : roundings) pass_centred(rounding);
  if (has_changed || !roundings.empty()) remove_dead_code(graph), simplify(graph);
  rewrite(graph, [&](const Node &node) -> Replacement {
    if (!is_contraction(node) || node.result().dtype() != DType::int32)
      return without_detours(node);
    OpArgs args = node.args();
    Tensor &data = args.operands[0][0];
    auto weights = match<ops::DequantizeLoad>(args.operands[1][0]);
    if (!weights || match<ops::DequantizeLoad>(data)) return {};
    data = narrow_data(data, weights->x.dtype(), kernels.bytes);
    return build(graph, node.def(), args);
  });
}

} // namespace sartor
