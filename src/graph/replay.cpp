#include "base/message.h"
#include "graph/rewrite.h"

namespace sartor {
namespace {

Shape substitute(Shape shape, const Bindings &pinned) {
  for (Dim &size : shape) size = size.substitute(pinned);
  return shape;
}

void map_each(TensorMap &map, const std::vector<Tensor> &from, const std::vector<Tensor> &to) {
  for (size_t i = 0; i < from.size(); ++i) map[id_of(from[i])] = to[i];
}

std::vector<Tensor> mapped(const TensorMap &map, std::vector<Tensor> tensors) {
  for (Tensor &tensor : tensors) tensor = map.at(id_of(tensor));
  return tensors;
}

Block replay_block(const Block &block, const Graph &target, TensorMap &map,
                   const Bindings &pinned) {
  std::vector<TensorType> types = types_of(block.arguments());
  for (TensorType &type : types) type.shape = substitute(type.shape, pinned);
  return trace_block(target, types, [&](const std::vector<Tensor> &arguments) {
    map_each(map, block.arguments(), arguments);
    for (const Node &node : block.nodes()) replay(node, target, map, pinned);
    return mapped(map, block.results());
  });
}

} // namespace

std::vector<Tensor> replay(const Node &node, const Graph &target, TensorMap &map,
                           const Bindings &pinned) {
  OpArgs args = node.args();
  for (std::vector<Tensor> &group : args.operands) group = mapped(map, group);
  for (Block &region : args.regions) region = replay_block(region, target, map, pinned);
  OriginScope origin(target, node.origin());
  std::vector<Tensor> results = in_context(node.origin(), [&] {
    for (Attribute &attribute : args.attributes) {
      if (auto *size = std::get_if<Dim>(&attribute)) *size = size->substitute(pinned);
      if (auto *shape = std::get_if<Shape>(&attribute)) *shape = substitute(*shape, pinned);
    }
    return build(target, node.def(), args);
  });
  map_each(map, node.results(), results);
  return results;
}

} // namespace sartor
