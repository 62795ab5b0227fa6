// Finds the non-differentiable ops between a tensor and its inputs, before any gradient is built.
#include "graph/gradients.h"

#include <unordered_set>

namespace sartor {
namespace {

using Ids = std::unordered_set<const void *>;

/// The operands whose element values the results depend on.
std::vector<Tensor> followed_operands(const Node &node) {
  using namespace ops;
  if (auto op = node.as<ReshapeLike>()) return {op->x};
  if (auto op = node.as<Reroute>()) return {op->path};
  bool follows_none =
      contains(std::array{&StopGradient::def, &ShapeOf::def, &RankOf::def, &SizeOf::def,
                          &Coordinates::def, &ListLength::def, &HasValue::def},
               &node.def());
  return follows_none ? std::vector<Tensor>() : node.operands();
}

bool lacks_gradient(const Node &node) {
  if (node.is<ops::Astype>() || node.is<ops::SaturateCast>())
    return is_storage(node.result().dtype());
  if (auto op = node.as<ops::BitCast>()) return op->dtype != op->x.dtype();
  return node.def().traits.no_gradient;
}

/// The data dependencies of one result, traced through branches and loops.
class Paths {
public:
  struct Link {
    Tensor from, to;
    /// Empty for a value that a branch or a loop passes through.
    std::optional<Node> node = {};
  };

  explicit Paths(const Tensor &y) {
    Ids seen{id_of(y)};
    for (std::vector<Tensor> open{y}; !open.empty();) {
      Tensor next = open.back();
      open.pop_back();
      for (const Link &link : links_to(next)) {
        later_[id_of(link.from)].push_back(links.size());
        earlier_[id_of(link.to)].push_back(links.size());
        links.push_back(link);
        if (seen.insert(id_of(link.from)).second) open.push_back(link.from);
      }
    }
  }

  Ids following(const std::vector<Tensor> &xs) const {
    return spread(xs, later_, [](const Link &link) { return link.to; });
  }
  bool leaves(const Tensor &x) const { return later_.contains(id_of(x)); }
  /// The tensors that `y` depends on through differentiable (float) values only.
  Ids with_gradient_of(const Tensor &y) const {
    return spread({y}, earlier_, [](const Link &link) {
      return carries_gradient(link.from) ? link.from : Tensor();
    });
  }

  /// In reverse order.
  std::vector<Link> links;

private:
  using Index = std::unordered_map<const void *, std::vector<size_t>>;

  Ids spread(std::vector<Tensor> open, const Index &index, Tensor (*next)(const Link &)) const {
    Ids reached;
    while (!open.empty()) {
      const void *id = id_of(open.back());
      open.pop_back();
      if (!reached.insert(id).second || !index.contains(id)) continue;
      for (size_t number : index.at(id))
        if (Tensor tensor = next(links[number])) open.push_back(tensor);
    }
    return reached;
  }

  std::vector<Link> links_to(const Tensor &to) {
    std::optional<Node> node = producer_of(to);
    std::vector<Tensor> sources = !node                     ? handed_[id_of(to)]
                                  : node->regions().empty() ? followed_operands(*node)
                                                            : handed_to(to, *node);
    std::vector<Link> found;
    found.reserve(sources.size());
    for (const Tensor &from : sources)
      found.push_back({from, to, node && node->regions().empty() ? node : std::nullopt});
    return found;
  }

  std::vector<Tensor> handed_to(const Tensor &result, const Node &node) {
    std::vector<Tensor> results = node.results();
    auto place = std::ranges::find(results, id_of(result), id_of) - results.begin();
    if (auto op = node.as<ops::Cond>())
      return {op->when_true.results()[place], op->when_false.results()[place]};
    auto op = ops::WhileLoop::read(node.args());
    std::vector<Tensor> carried = op.body.arguments(), next = op.body.results();
    for (size_t i = 0; i < carried.size(); ++i)
      handed_[id_of(carried[i])] = {op.initial[i], next[i]};
    return {carried[place]};
  }

  Index later_, earlier_;
  /// The values that flow into each argument of a loop body.
  std::unordered_map<const void *, std::vector<Tensor>> handed_;
};

} // namespace

void expect_differentiable(const Tensor &y, const std::vector<Tensor> &xs) {
  Paths paths(y);
  // A path through integers, such as indices, counts as constant if a path of floats exists too. It
  // is an error only if it is the sole path.
  Ids reached = paths.with_gradient_of(y);
  std::vector<Tensor> cut_off;
  Ints places;
  for (int64_t i = 0; i < std::ssize(xs); ++i)
    if (!reached.contains(id_of(xs[i])) && paths.leaves(xs[i])) {
      cut_off.push_back(xs[i]);
      places.push_back(i);
    }
  Ids following = paths.following(xs), following_cut_off = paths.following(cut_off);
  std::vector<SourceLoc> source_locs;
  for (const auto &[from, to, node] : paths.links | std::views::reverse) {
    if (!node || !carries_gradient(from) || !following.contains(id_of(from))) continue;
    bool cuts = is_integer(to.dtype()) && following_cut_off.contains(id_of(from));
    if ((cuts || lacks_gradient(*node)) && !contains(source_locs, node->source_loc()))
      source_locs.push_back(node->source_loc());
  }
  if (!source_locs.empty())
    fail("expected a gradient for each op on the path, got ", source_locs.size(),
         " without one, which stop_gradient can take off it:\n  ", join(source_locs, "\n  "),
         places.empty()
             ? ""
             : message("\nno path of floats leads to y from the entries ", places, " of xs"));
}

} // namespace sartor
