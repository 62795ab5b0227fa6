#include "compiler/state/attention_masks.h"

#include "graph/rules.h"
#include "passes/fusion/roles.h"
#include "support/shape/polynomial.h"

namespace sartor {
namespace {

/// The inputs from which a tensor is computed, looking back as far as the nearest matmul.
struct MaskSources {
  void merge(const MaskSources &other) {
    inputs.insert(other.inputs.begin(), other.inputs.end());
    has_cache = has_cache || other.has_cache;
    has_scores = has_scores || other.has_scores;
  }

  std::set<std::string> inputs = {};
  bool has_cache = false;
  /// Whether that matmul read a cache, so that the tensor derives from attention scores.
  bool has_scores = false;
};

class MaskFinder {
public:
  explicit MaskFinder(const std::vector<Tensor> &caches) {
    for (const Tensor &cache : caches) sources_[id_of(cache)].has_cache = true;
  }

  void visit(const Block &block) {
    for (const Node &node : block.nodes()) {
      if (auto input = node.as<ops::Input>()) {
        auto [entry, is_new] = sources_.try_emplace(id_of(node.result()));
        if (is_new) entry->second.inputs = {input->name};
        continue;
      }
      MaskSources all = visit_operands(node);
      if (is_contraction_layer(node)) all = {.has_scores = all.has_cache};
      if (node.is<ops::ShapeOf>() || node.is<ops::SizeOf>()) all = {};
      for (const Tensor &result : node.results()) sources_[id_of(result)] = all;
    }
  }

  /// For each input that reaches scores, the symbols of their batch, head and query axes.
  std::map<std::string, std::set<std::string>> outer_symbols;

private:
  MaskSources visit_operands(const Node &node) {
    MaskSources all = of(node.operands());
    for (const Block &region : node.regions()) {
      visit(region);
      all.merge(of(region.results()));
    }
    if (auto op = node.as<ops::Softmax>(); op && all.has_scores) note(all, op->x);
    note_whole(node.as<ops::Attention>());
    note_whole(node.as<ops::AttentionScores>());
    return all;
  }

  template <typename Op>
  void note_whole(const std::optional<Op> &op) {
    if (op && of({op->key}).has_cache) note(of({op->mask, op->key_lengths}), op->query);
  }

  void note(const MaskSources &masks, const Tensor &scores) {
    if (!scores.type().is_ranked()) return;
    for (const std::string &input : masks.inputs) {
      std::set<std::string> &symbols = outer_symbols[input];
      for (int64_t axis = 0; axis + 1 < scores.rank(); ++axis)
        for (const std::string &symbol : symbols_in(scores.dim(axis))) symbols.insert(symbol);
    }
  }

  MaskSources of(const std::vector<Tensor> &tensors) {
    MaskSources all;
    for (const Tensor &tensor : tensors)
      if (tensor) all.merge(sources_[id_of(tensor)]);
    return all;
  }

  std::unordered_map<const void *, MaskSources> sources_;
};

} // namespace

std::vector<Port> attention_masks(const Graph &graph, const std::vector<Tensor> &caches) {
  MaskFinder finder(caches);
  finder.visit(body_of(graph));
  std::vector<Port> masks = graph.inputs();
  std::erase_if(masks, [&](const Port &input) {
    auto found = finder.outer_symbols.find(input.name);
    const Shape &shape = input.type.shape;
    // An input such as the queries' positions runs along another axis of the scores.
    return found == finder.outer_symbols.end() || shape.size() < 2 || shape.back().is_constant() ||
           found->second.contains(shape.back().symbol());
  });
  return masks;
}

} // namespace sartor
