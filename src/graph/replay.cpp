#include "graph/rewrite.h"
#include "support/message.h"

namespace sartor {
namespace {

Block replay_block(const Block &block, const Graph &target, TensorMap &map) {
  return trace_block(target, types_of(block.arguments()),
                     [&](const std::vector<Tensor> &arguments) {
                       map_each(map, block.arguments(), arguments);
                       for (const Node &node : block.nodes()) replay(node, target, map);
                       return mapped(map, block.results());
                     });
}

} // namespace

void map_each(TensorMap &map, const std::vector<Tensor> &from, const std::vector<Tensor> &to) {
  for (size_t i = 0; i < from.size(); ++i) map[id_of(from[i])] = to[i];
}

std::vector<Tensor> mapped(const TensorMap &map, std::vector<Tensor> tensors) {
  for (Tensor &tensor : tensors) {
    auto entry = map.find(id_of(tensor));
    if (entry == map.end()) fail("expected a tensor that is built before its use, got a later one");
    tensor = entry->second;
  }
  return tensors;
}

void replay(const Node &node, const Graph &target, TensorMap &map) {
  OpArgs args = node.args();
  for (std::vector<Tensor> &group : args.operands) group = mapped(map, group);
  declare_symbols(target, node.def(), args);
  for (Block &region : args.regions) region = replay_block(region, target, map);
  SourceLocScope source_loc(target, node.source_loc());
  map_each(map, node.results(),
           in_context(node.source_loc(), [&] { return build(target, node.def(), args); }));
}

Graph copy_graph(const Graph &source) {
  Graph copy;
  TensorMap map;
  for (const Node &node : body_of(source).nodes()) replay(node, copy, map);
  for (const std::string &name : source.functions()) copy.function(name);
  expansion_of(copy) = expansion_of(source);
  return copy;
}

} // namespace sartor
