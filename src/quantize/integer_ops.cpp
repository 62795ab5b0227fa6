#include "quantize/integer_ops.h"

#include "graph/rules.h"
#include "quantize/layers.h"

namespace sartor::quantizer {
namespace {

bool only_moves(const Node &node) {
  return is_any<ops::Reshape, ops::ReshapeKeeping, ops::Flatten, ops::Transpose, ops::Squeeze,
                ops::ExpandDims, ops::Identity, ops::Slice, ops::StridedSlice, ops::Split,
                ops::MaxPool, ops::DepthToSpace, ops::SpaceToDepth, ops::PixelShuffle>(node);
}

/// These ops fuse into their producer, and read its accumulators without requantisation.
bool joins_producer(const Node &node) {
  return is_any<ops::Relu, ops::Relu6, ops::Clip, ops::BatchNorm>(node);
}

bool has_integer_form(const Node &node) {
  return only_moves(node) || joins_producer(node) ||
         is_any<ops::Add, ops::Subtract, ops::Multiply, ops::Concatenate, ops::Mean,
                ops::AveragePool, ops::PadEnds, ops::Resize, ops::Resample, ops::Sigmoid, ops::Tanh,
                ops::Silu, ops::HardSigmoid, ops::HardSwish, ops::LeakyRelu, ops::Softmax>(node);
}

} // namespace

IntegerOps::IntegerOps(const Graph &graph, const std::function<bool(const Node &)> &is_static,
                       const std::function<bool(const Tensor &)> &is_constant)
    : nodes_(body_of(graph).nodes()) {
  std::unordered_set<const void *> wanted;
  auto takes_int8 = [&](const Node &user) { return wanted.contains(user.id()); };
  for (const Node &node : nodes_ | std::views::reverse) {
    auto is_wanted = [&](const Tensor &result) {
      return result.dtype() == DType::float32 && std::ranges::all_of(users_of(result), takes_int8);
    };
    if (is_static(node) || node.is<ops::Output>() ||
        (has_integer_form(node) && std::ranges::all_of(node.results(), is_wanted)))
      wanted.insert(node.id());
  }
  for (const Node &node : nodes_) {
    if (!wanted.contains(node.id())) continue;
    std::vector<Tensor> operands = node.operands();
    for (const Tensor &x : operands)
      if (is_constant(x)) constants_.insert(id_of(x));
    if (is_static(node) ||
        std::ranges::any_of(operands, [&](const Tensor &x) { return is_member(x); }))
      members_.insert(node.id());
  }
}

bool IntegerOps::is_activation(const Tensor &x) const {
  return x.type().is_tensor() && x.dtype() == DType::float32 && !constants_.contains(id_of(x));
}

bool IntegerOps::is_member(const Tensor &x) const {
  std::optional<Node> producer = producer_of(x);
  return producer && members_.contains(producer->id());
}

bool IntegerOps::rounds(const Node &user, const Tensor &x) const {
  if (!members_.contains(user.id()) || !is_activation(x)) return false;
  bool adds_bias =
      user.is<ops::Add>() && std::ranges::count_if(user.operands(), [&](const Tensor &term) {
                               return is_activation(term);
                             }) == 1;
  return !(is_member(x) && has_one_use(x) && !only_moves(producer_of(x).value()) &&
           (joins_producer(user) || adds_bias));
}

Tensor IntegerOps::range_source(Tensor x) const {
  while (is_member(x) && only_moves(producer_of(x).value()))
    x = producer_of(x).value().operands()[0];
  return x;
}

std::vector<Tensor> IntegerOps::rounded_tensors() const {
  std::vector<Tensor> tensors;
  std::unordered_set<const void *> seen;
  for (const Node &node : nodes_)
    for (const Tensor &x : node.operands())
      if (rounds(node, x) && seen.insert(id_of(x)).second) tensors.push_back(x);
  return tensors;
}

} // namespace sartor::quantizer
