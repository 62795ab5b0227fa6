// Rewrites quantised subgraphs as integer ops, working back from each `quantize` to the
// `dequantize` ops that feed it.
#include "npu/lower/lowering.h"

#include "graph/rewrite.h"
#include "npu/lower/fixed_point.h"

namespace sartor::tosa {
namespace {

constexpr int max_quantized_depth = 32;

class Requantizer {
public:
  Requantizer(const ops::Quantize &op, double scale, int64_t zero)
      : op_(op), scale_(scale), zero_(zero) {}

  /// The quantised value of `x`, computed by integer ops alone. An empty handle if that is
  /// impossible.
  Tensor quantized_form(const Tensor &x, int depth = 0) {
    if (auto entry = quantized_.find(id_of(x)); entry != quantized_.end()) return entry->second;
    std::optional<Node> node = producer_of(x);
    if (!node || depth == max_quantized_depth) return {};
    SourceLocScope source_loc(node->graph(), node->source_loc());
    Tensor quantized = constants().of(x) ? quantized_constant(x) : Tensor();
    // On quantised values, `where` would still need floats for its condition.
    if (!quantized && node->is<ops::Where>()) quantized = by_table(x);
    if (!quantized && commutes_with_quantization(*node))
      quantized = with_operands(
          *node, [&](const Tensor &operand) { return quantized_form(operand, depth + 1); });
    if (!quantized && !node->is<ops::Dequantize>()) quantized = by_table(x);
    if (std::optional<Fixed> found = quantized ? std::nullopt : fixed_.of(x))
      quantized = requantized(*found, scale_, op_.dtype, zero_);
    return quantized_[id_of(x)] = quantized;
  }

private:
  Constants &constants() { return fixed_.constants; }

  Tensor quantized_constant(const Tensor &x) {
    std::optional<Array> quantized = constants().of(quantize(x, scale_, zero_, op_.dtype));
    return quantized ? constant(graph_of(x), *quantized) : Tensor();
  }

  /// Evaluates `x` for every quantised value of `source`, if `x` is an elementwise function of
  /// `source` alone.
  Tensor for_each_code(const Tensor &x, Tensor &source, TensorMap &done, int depth) {
    if (auto entry = done.find(id_of(x)); entry != done.end()) return entry->second;
    if (std::optional<Array> known =
            element_count(x.shape()) == 1 ? constants().of(x) : std::nullopt)
      return constant(graph_of(x), known->reshaped({}));
    std::optional<Node> node = producer_of(x);
    if (!node || depth == max_quantized_depth) return {};
    if (node->def().traits.elementwise)
      return done[id_of(x)] = with_operands(
                 *node,
                 [&](const Tensor &operand) {
                   return for_each_code(operand, source, done, depth + 1);
                 },
                 true);
    auto op = node->as<ops::Dequantize>();
    if (!op || op->x.dtype() != DType::int8 || op->scale.rank() > 0 ||
        (source && !source.is(op->x)))
      return {};
    source = op->x;
    Array quantized = converted(Array::from(axis_range(INT8_MIN, INT8_MAX + 1)), DType::int8);
    return done[id_of(x)] = dequantize(quantized, op->scale, op->zero_point);
  }

  Tensor by_table(const Tensor &x) {
    Tensor source;
    TensorMap done;
    Tensor values = op_.dtype == DType::int8 ? for_each_code(x, source, done, 0) : Tensor();
    Tensor table =
        values && source && source.shape() == x.shape() ? quantized_constant(values) : Tensor();
    return table ? lookup_table(source, table) : Tensor();
  }

  const ops::Quantize &op_;
  double scale_;
  int64_t zero_;
  FixedPoint fixed_;
  TensorMap quantized_;
};

Replacement on_integers(const Node &node) {
  auto op = node.as<ops::Quantize>();
  if (!op || (op->dtype != DType::int8 && op->dtype != DType::int16)) return {};
  Constants constants;
  std::optional<double> scale = constants.uniform(op->scale),
                        zero = constants.uniform(op->zero_point);
  if (!scale || !zero || !(*scale > 0) || !std::isfinite(*scale) || *zero != std::trunc(*zero) ||
      (op->dtype == DType::int8 ? *zero < INT8_MIN || *zero > INT8_MAX : *zero != 0))
    return {};
  Tensor quantized = Requantizer(*op, *scale, static_cast<int64_t>(*zero)).quantized_form(op->x);
  return quantized ? Replacement(quantized) : Replacement();
}

} // namespace

void compute_on_integers(const Graph &graph) {
  // Collect the nodes first, so that ops left over from a failed attempt are not rewritten too.
  std::vector<Node> pending;
  std::function<void(const Block &)> gather = [&](const Block &block) {
    for (const Node &node : block.nodes()) {
      if (node.is<ops::Quantize>()) pending.push_back(node);
      for (const Block &region : node.regions()) gather(region);
    }
  };
  gather(body_of(graph));
  for (const Node &node : pending) {
    Replacement quantized;
    build_before(node, [&] {
      return (quantized = in_context(node.source_loc(), [&] { return on_integers(node); }))
          .tensors.value_or(std::vector<Tensor>());
    });
    if (quantized.tensors) replace_node(node, *quantized.tensors);
  }
  remove_dead_code(graph);
}

} // namespace sartor::tosa
