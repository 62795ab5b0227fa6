#include "compiler/decoding/decoder_graph.h"

#include "graph/rewrite.h"
#include "graph/rules.h"
#include "support/dtype/lazy_array.h"

#include <numeric>
#include <unordered_set>

namespace sartor {
namespace {

/// A graph's text leaves out larger constants.
constexpr int64_t max_printed_elements = 64;
/// A reader of chunks would decode much of a longer row twice.
constexpr int64_t max_decoded_row = chunk_elements / 4;

using TensorSet = std::unordered_set<const void *>;

int64_t static_count(const Tensor &x) { return element_count(x.shape()).value(); }

/// Lists each node after those that it reads.
void list_producers(const Tensor &x, TensorSet &seen, std::vector<Node> &nodes) {
  Node node = producer_of(x).value();
  if (!seen.insert(node.id()).second) return;
  for (const Tensor &operand : node.operands()) list_producers(operand, seen, nodes);
  nodes.push_back(node);
}

bool only_reshapes(const Node &node) {
  return is_any<ops::Reshape, ops::ExpandDims, ops::Squeeze>(node);
}

/// Whether each index along the result's first axis reads only that index of the `varying`
/// operands, and nothing that depends on the index of the others.
bool keeps_first_axis(const Node &node, const TensorSet &varying) {
  auto varies = [&](const Tensor &x) { return varying.contains(id_of(x)); };
  const Tensor &result = node.result();
  auto is_first = [&](int64_t axis) { return normalize_axis(axis, result.rank()) == 0; };
  if (result.rank() == 0) return false;
  if (auto op = node.as<ops::Slice>())
    return !op->axes.empty() && std::ranges::none_of(op->axes, is_first);
  if (auto op = node.as<ops::Concatenate>())
    return !is_first(op->axis) && std::ranges::all_of(op->arrays, varies);
  if (auto op = node.as<ops::Take>())
    return !varies(op->x) && op->indices.rank() > 0 && normalize_axis(op->axis, op->x.rank()) == 0;
  return node.def().traits.elementwise &&
         std::ranges::all_of(node.operands(), [&](const Tensor &x) {
           if (varies(x)) return x.rank() == result.rank() && x.dim(0) == result.dim(0);
           return x.rank() < result.rank() || x.dim(0) == 1;
         });
}

/// The most rows into which `packed` and all that `nodes` compute from it can be cut, or 0.
/// `varying` receives those tensors.
int64_t independent_rows(const std::vector<Node> &nodes, const Tensor &packed, TensorSet &varying) {
  int64_t rows = static_count(packed);
  varying.insert(id_of(packed));
  for (const Node &node : nodes) {
    std::vector<Tensor> operands = node.operands();
    if (std::ranges::none_of(operands, [&](const Tensor &x) { return varying.contains(id_of(x)); }))
      continue;
    if (node.results().size() != 1 || static_count(node.result()) == 0) return 0;
    bool is_unary = operands.size() == 1 && operands[0].shape() == node.result().shape() &&
                    (node.def().traits.elementwise || node.is<ops::BitCast>());
    if (!is_unary && !only_reshapes(node)) {
      if (!keeps_first_axis(node, varying)) return 0;
      rows = std::gcd(rows, node.result().dim(0).value());
    }
    varying.insert(id_of(node.result()));
  }
  return static_count(nodes.back().result()) / rows <= max_decoded_row ? rows : 0;
}

/// The shape of `count` out of the `rows` rows of `x`. It is a matrix if the rows cut across the
/// first axis, which happens only where no op looks at the axes.
Shape shape_of_rows(const Tensor &x, int64_t rows, const Dim &count) {
  if (x.rank() == 0 || x.dim(0) % rows != 0) return {count, static_count(x) / rows};
  return joined(Shape{count * (x.dim(0) / rows)}, sublist(x.shape(), 1, x.rank()));
}

} // namespace

DecoderGraph::DecoderGraph(const Tensor &x) {
  TensorSet seen, varying;
  std::vector<Node> nodes;
  list_producers(x, seen, nodes);
  std::vector<Tensor> inputs;
  for (const Node &node : nodes)
    if (node.is<ops::Constant>() && static_count(node.result()) > max_printed_elements)
      inputs.push_back(node.result());
  std::ranges::stable_sort(inputs, std::greater(), static_count);
  rows = independent_rows(nodes, inputs.at(0), varying);

  TensorMap map;
  Dim count;
  for (const Tensor &input : inputs) {
    std::string name = message("x", sources.size());
    if (rows > 0 && sources.empty()) {
      Tensor part = graph.input(name, {"rows", static_count(input) / rows}, input.dtype());
      count = part.dim(0);
      map[id_of(input)] = reshape(part, shape_of_rows(input, rows, count));
    } else {
      map[id_of(input)] = graph.typed_input(name, input.type());
    }
    sources.push_back(match<ops::Constant>(input).value().value);
  }
  for (const Node &node : nodes) {
    if (node.is<ops::Constant>() && map.contains(id_of(node.result()))) continue;
    if (rows > 0 && only_reshapes(node) && varying.contains(id_of(node.result())))
      map[id_of(node.result())] =
          reshape(map.at(id_of(node.operands()[0])), shape_of_rows(node.result(), rows, count));
    else
      replay(node, graph, map);
  }
  Tensor result = map.at(id_of(x));
  // Without its own shape, the decoder serves all weights of one format.
  graph.output("y", rows > 0 ? reshape(result, {count, static_count(x) / rows}) : result);
}

} // namespace sartor
