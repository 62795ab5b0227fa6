#include "quantize/model.h"

#include "graph/element_types.h"
#include "graph/rules.h"
#include "support/shape/polynomial.h"

#include <unordered_set>

namespace sartor::quantizer {
namespace {

using TensorIds = std::unordered_set<const void *>;

/// Adds the layers that produce `x`, looking through the ops that usually follow an output layer.
void add_output_layers(const FloatModel &model, const Tensor &x, std::vector<size_t> &found) {
  std::optional<Node> node = producer_of(x);
  if (!node) return;
  std::vector<Tensor> operands = node->operands();
  if (std::optional<size_t> index = model.layers.index_of(*node)) {
    if (!model.layers[*index].is_embedding) found.push_back(*index);
  } else if (node->is<ops::Cond>()) {
    std::vector<Tensor> results = node->results();
    auto position = std::ranges::find(results, id_of(x), id_of) - results.begin();
    for (const Block &branch : node->regions())
      add_output_layers(model, branch.results()[position], found);
  } else if (is_any<ops::Add, ops::Subtract, ops::Multiply, ops::Divide>(*node)) {
    std::erase_if(operands, [&](const Tensor &term) { return model.constant_of(term); });
    if (operands.size() == 1) add_output_layers(model, operands[0], found);
  } else if (is_layout_or_cast(*node) ||
             is_any<ops::Softmax, ops::LogSoftmax, ops::Sigmoid, ops::Tanh, ops::Mean,
                    ops::AveragePool, ops::Argmax, ops::TopK, ops::Take, ops::BiasAdd>(*node)) {
    add_output_layers(model, operands[0], found);
  }
}

OutputRole::Kind output_kind(const FloatModel &model, const Tensor &output,
                             const std::vector<size_t> &layers) {
  using enum OutputRole::Kind;
  if (!is_float(output.dtype())) return is_complex(output.dtype()) ? values : integers;
  if (!output.type().is_ranked() || output.rank() == 0 || output.dim(-1) == 1) return values;
  Tensor x = output;
  while (producer_of(x) && is_layout_or_cast(*producer_of(x))) x = producer_of(x)->operands()[0];
  if (auto op = match<ops::Softmax>(x))
    return x.type().is_ranked() && x.dim(op->axis) == output.dim(-1) ? probabilities : values;
  if (match<ops::Sigmoid>(x)) return values;
  auto gives_classes = [&](size_t index) {
    const Layer &layer = model.layers[index];
    return (layer.is_matmul() || output.rank() == 2) &&
           (!output.dim(-1).is_constant() || output.dim(-1) == layer.weights.shape()[layer.n_axis]);
  };
  return std::ranges::any_of(layers, gives_classes) ? logits : values;
}

/// The tensors in which a tiny change of the weights may reorder or replace whole elements.
TensorIds unstable_tensors(const FloatModel &model) {
  TensorIds after_layers, unstable;
  for (const Node &node : body_of(model.graph).nodes()) {
    auto reads = [&](const TensorIds &tensors) {
      return std::ranges::any_of(node.operands(),
                                 [&](const Tensor &x) { return tensors.contains(id_of(x)); });
    };
    bool selects = is_any<ops::TopK, ops::Sort, ops::Argsort, ops::NonMaxSuppression, ops::Nonzero,
                          ops::Compress, ops::Unique, ops::UniqueAll>(node);
    bool is_unstable = reads(unstable) || (selects && reads(after_layers)) ||
                       node.is<ops::RandomState>() ||
                       (node.def().traits.draws && !node.is<ops::Dropout>());
    bool is_after_layer = reads(after_layers) || model.layers.index_of(node);
    for (const Tensor &result : node.results()) {
      if (is_unstable) unstable.insert(id_of(result));
      if (is_after_layer) after_layers.insert(id_of(result));
    }
  }
  return unstable;
}

double size_or_one(const Dim &size, Bindings sizes) {
  for (const std::string &symbol : symbols_in(size)) sizes.try_emplace(symbol, 1);
  try {
    return std::max<double>(size.substitute(sizes).value(), 0);
  } catch (const Error &) {
    return 1; // The stand-in of 1 made a divisor zero.
  }
}

/// The multiplies of one node. Those that are in integers are also added to `in_integers`.
double node_multiplies(const Node &node, const Bindings &sizes, double &in_integers) {
  auto elements = [&](const Shape &shape) {
    double count = 1;
    for (const Dim &size : shape) count *= size_or_one(size, sizes);
    return count;
  };
  auto is_ranked = [](const Tensor &x) { return x.type().is_ranked(); };
  std::vector<Tensor> operands = node.operands();
  if (!std::ranges::all_of(operands, is_ranked)) return 0;
  if (node.is<ops::BatchMatmul>() || node.is<ops::Convolve>()) {
    Shape weights = operands[1].shape();
    Shape k = node.is<ops::Convolve>() ? sublist(weights, 1, std::ssize(weights))
                                       : Shape{operands[0].dim(-1)};
    double count = elements(node.result().shape()) * elements(k);
    if (is_integer(node.result().dtype())) in_integers += count;
    return count;
  }
  std::vector<Block> blocks = node.regions();
  bool expands = decomposes(node) && operands.size() > 1 && !node.def().traits.elementwise &&
                 !node.def().binds_symbols() && blocks.empty();
  if (expands) blocks = {expand_composite(node)};
  double count = 0;
  for (const Block &block : blocks)
    for (const Node &inner : block.nodes()) count += node_multiplies(inner, sizes, in_integers);
  if (expands) discard_block(node.graph(), blocks[0]);
  return count;
}

} // namespace

FloatModel::FloatModel(const Graph &source, ConstantOf constants)
    : graph(source), constant_of(std::move(constants)), layers(graph, constant_of) {
  TensorIds unstable = unstable_tensors(*this);
  std::vector<Port> inputs = graph.inputs();
  for (const Node &node : body_of(graph).nodes()) {
    auto op = node.as<ops::Output>();
    if (!op || !op->value.type().is_tensor()) continue;
    std::vector<size_t> found;
    add_output_layers(*this, op->value, found);
    OutputRole role{op->name, output_kind(*this, op->value, found)};
    bool is_cache = std::ranges::any_of(inputs, [&](const Port &input) {
      return cache_axis(*this, input, {op->name, op->value.type()}).has_value();
    });
    // Logits are comparable even after a mixture of experts, whose router has a top k.
    role.is_checked = !is_cache && (role.kind == OutputRole::Kind::logits ||
                                    !unstable.contains(id_of(op->value)));
    if (!is_cache) output_layers = joined(output_layers, found);
    if (op->function.empty()) outputs.push_back(role);
  }
}

std::optional<int64_t> cache_axis(const FloatModel &model, const Port &input, const Port &output) {
  const Shape &before = input.type.shape, &after = output.type.shape;
  if (!is_float(input.type.dtype) || input.type.dtype != output.type.dtype || before.size() < 3 ||
      before.size() != after.size())
    return std::nullopt;
  bool takes_tokens = std::ranges::any_of(model.layers, &Layer::is_embedding);
  std::optional<int64_t> found;
  for (int64_t axis = 1; axis < std::ssize(before); ++axis) {
    if (before[axis] == after[axis]) continue;
    if (found || before[axis].is_constant() || after[axis].is_constant()) return std::nullopt;
    bool appends = !contains(symbols_in(after[axis] - before[axis]), before[axis].symbol());
    if (!appends && !(takes_tokens && before.size() > 3)) return std::nullopt;
    found = axis;
  }
  return found;
}

Multiplies::Multiplies(const FloatModel &model, const Bindings &sizes) {
  double ignored = 0;
  for (const Layer &layer : model.layers)
    by_layer.push_back(node_multiplies(layer.node, sizes, ignored));
  for (const Node &node : body_of(model.graph).nodes())
    total += node_multiplies(node, sizes, in_integers);
}

} // namespace sartor::quantizer
