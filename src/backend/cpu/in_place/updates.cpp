#include "backend/cpu/in_place/updates.h"

#include "backend/cpu/in_place/overwriting.h"
#include "backend/cpu/in_place/reuse.h"
#include "backend/cpu/iteration.h"
#include "runtime/exec/executable.h"
#include "runtime/exec/inputs.h"
#include "support/shape/polynomial.h"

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

/// The bytes that lie side by side at one position of the scatter's axis.
Dim entry_bytes(const ops::ScatterUpdate &op) {
  return element_count(sublist(op.x.shape(), op.axis + 1, op.x.rank())) * dtype_size(op.x.dtype());
}

/// Whether saving the entries that a scatter changes is possible, and cheaper than a whole copy.
bool is_worth_preserving(const Region &region, const ops::ScatterUpdate &op) {
  constexpr int64_t min_entry_bytes = 32, max_share = 4;
  const Dim &count = op.updates.dim(op.axis);
  if (std::optional<Node> source = producer_of(Viewed(op.indices).source);
      source && !source->is<ops::Constant>())
    return false;
  StridedView indices = region.resolve(op.indices).second;
  return element_count(indices.shape) == count && indices.shape[op.axis] == count &&
         indices.offset == 0 && (count == 1 || indices.strides[op.axis] == 1) &&
         provably_at_most(min_entry_bytes, entry_bytes(op)) &&
         provably_at_most(min_overwritten_bytes,
                          element_count(op.x.shape()) * dtype_size(op.x.dtype())) &&
         !provably_at_most(op.x.dim(op.axis), count * max_share);
}

/// The tensor that `stitched` changes in a part that a `Preserve` step can save, if any.
Tensor overwritten_by(const Node &stitched) {
  Tensor old = partly_updated_by(stitched);
  if (!old) return {};
  Region region(stitched);
  auto scatter = region.root_as<ops::ScatterUpdate>();
  bool can_preserve =
      scatter ? is_worth_preserving(region, *scatter) : !region.root_as<ops::Concatenate>();
  return can_preserve ? old : Tensor();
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

plan::PreserveT preserving(const Region &region, const ops::ScatterUpdate &op, BufferTable &buffers,
                           SizeTable &sizes) {
  plan::PreserveT step;
  step.buffer = buffers.of(region.stitched.result());
  step.offset_size = sizes(Dim(0));
  step.run_size = sizes(entry_bytes(op));
  step.count_sizes = {sizes(element_count(sublist(op.x.shape(), 0, op.axis)))};
  step.stride_sizes = {sizes(op.x.dim(op.axis) * entry_bytes(op))};
  step.limit_size = sizes(op.x.dim(op.axis));
  step.indices = std::make_unique<plan::ArgumentT>();
  step.indices->buffer = buffers.of(region.resolve(op.indices).first);
  step.indices->dtype = static_cast<uint8_t>(op.indices.dtype());
  step.indices->shape_sizes = {sizes(op.updates.dim(op.axis))};
  return step;
}

plan::PreserveT preserving(const Region &region, const ops::Overwrite &op, BufferTable &buffers,
                           SizeTable &sizes) {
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
    for (const Node &link : finder->links_to(*output)) {
      updates.variables.emplace(link.id(), node);
      updates.partial.insert(link.id());
    }
  }
  find_reuses(graph, updates);
  return updates;
}

void prepare_update(const Region &region, const Updates &updates, PlanBuilder &builder,
                    Steps &steps) {
  Tensor result = region.stitched.result();
  if (region.root_as<ops::Concatenate>()) {
    builder.require(appends_feature);
    plan::ExtendT step;
    step.buffer = builder.buffers.of(result);
    step.bytes_size = builder.sizes(element_count(result.shape()) * dtype_size(result.dtype()));
    builder.buffers.use({step.buffer}, add_step(steps, step));
  }
  if (!updates.variables.contains(region.stitched.id())) return;
  if (auto op = region.root_as<ops::Overwrite>())
    add_step(steps, preserving(region, *op, builder.buffers, builder.sizes));
  if (auto op = region.root_as<ops::ScatterUpdate>()) {
    builder.require(scatters_feature);
    add_step(steps, preserving(region, *op, builder.buffers, builder.sizes));
  }
}

} // namespace sartor::codegen::cpu
