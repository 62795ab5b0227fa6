#include "backend/cpu/updates.h"

#include "backend/cpu/iteration.h"
#include "runtime/exec/inputs.h"

namespace sartor::codegen::cpu {
namespace {

/// Whether the block may call user code. Readers of variables wait for the whole of an in-place
/// run, so such a run must not.
bool may_call_back(const Block &block) {
  return std::ranges::any_of(block.nodes(), [](const Node &node) {
    return node.is<ops::WhileLoop>() || node.is<ops::RunDelegate>() ||
           (node.is<ops::Cond>() && std::ranges::any_of(node.regions(), may_call_back));
  });
}

/// The tensor that `stitched` partly overwrites without reading it, if any.
Tensor overwritten_by(const Node &stitched) {
  if (!stitched.is<ops::Stitched>()) return {};
  auto op = match<ops::Overwrite>(stitched.regions()[0].results()[0]);
  return op && !producer_of(op->x) && has_one_use(op->x) ? Region(stitched).resolve(op->x).first
                                                         : Tensor();
}

class UpdateFinder {
public:
  explicit UpdateFinder(const std::vector<Node> &nodes) {
    for (size_t i = 0; i < nodes.size(); ++i)
      for (const Node &stage : FusionGroup(nodes[i]).stages) positions_[stage.id()] = i;
  }

  /// The regions that lead from the variable's input to `output`. Empty if an intermediate value is
  /// read after it has been overwritten.
  std::vector<Node> links_to(const ops::Output &output) const {
    std::vector<Node> links;
    for (std::optional<Node> link = producer_of(output.value); link;) {
      if (auto input = link->as<ops::Input>())
        return input->name == output.name ? links : std::vector<Node>();
      Tensor old = overwritten_by(*link);
      if (!old || !std::ranges::all_of(users_of(old),
                                       [&](const Node &user) { return runs_by(user, *link); }))
        break;
      links.push_back(*link);
      link = producer_of(old);
    }
    return {};
  }

private:
  bool runs_by(const Node &user, const Node &link) const {
    auto position = positions_.find(user.id());
    return user.is<ops::Stitched>() && position != positions_.end() &&
           position->second <= positions_.at(link.id());
  }

  /// The execution order of each node of the body. A stage has the position of its fusion group.
  std::unordered_map<const void *, size_t> positions_;
};

} // namespace

Updates find_updates(const Graph &graph) {
  Updates updates;
  std::vector<Node> nodes = body_of(graph).nodes();
  std::optional<UpdateFinder> finder;
  for (const Node &node : nodes) {
    auto output = node.as<ops::Output>();
    if (!output || !variable_of_port(output->name)) continue;
    if (!finder && may_call_back(body_of(graph))) break;
    if (!finder) finder.emplace(nodes);
    for (const Node &link : finder->links_to(*output)) updates.emplace(link.id(), node);
  }
  return updates;
}

plan::PreserveT preserving(const Region &region, BufferTable &buffers, SizeTable &sizes) {
  auto op = ops::Overwrite::read(region.fusion_root().args());
  int64_t element_bytes = dtype_size(op.x.dtype());
  StridedView part = region.store.window(op.starts, op.update.shape());
  MergedAxes axes = merge_axes(part.shape, axis_range(0, op.x.rank()), {part});
  bool ends_in_runs = !axes.empty() && part.strides[axes.back().axis] == 1;
  plan::PreserveT step;
  step.buffer = buffers.of(region.stitched.result());
  step.offset_size = sizes(part.offset * element_bytes);
  step.run_size = sizes((ends_in_runs ? pop_innermost(axes).size : 1) * element_bytes);
  for (const MergedAxis &axis : axes) {
    step.count_sizes.push_back(sizes(axis.size));
    step.stride_sizes.push_back(sizes(part.strides[axis.axis] * element_bytes));
  }
  return step;
}

} // namespace sartor::codegen::cpu
