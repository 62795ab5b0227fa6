#include "backend/cpu/in_place/overwriting.h"

#include "backend/common/fusion_group.h"
#include "passes/fusion/roles.h"
#include "runtime/exec/inputs.h"
#include "support/shape/polynomial.h"

namespace sartor::codegen::cpu {
namespace {

bool can_fail(const plan::StepT &step, const plan::PlanT &plan) {
  if (!step.allocates.empty()) return true;
  if (const plan::CopyT *copy = step.action.AsCopy())
    return plan.buffers[copy->target]->storage == plan::Storage::Heap;
  const plan::LaunchT *launch = step.action.AsLaunch();
  return !launch || !launch->run_errors.empty();
}

/// Whether the step accesses `buffer`. The step must be one that cannot fail.
bool uses(const plan::StepT &step, int buffer) {
  if (const plan::CopyT *copy = step.action.AsCopy())
    return copy->source == buffer || copy->target == buffer;
  return contains(step.action.AsLaunch()->buffers, buffer);
}

/// For a `joined_loop`: whether no stage reads an element of `old` after that of `next` is stored.
bool is_stored_after_reads(const Node &node, const Tensor &next, const Tensor &old) {
  bool is_stored = false;
  for (const Node &stage : FusionGroup(node).stages) {
    auto is_old = [&](const Tensor &x) { return x.is(old); };
    if (is_stored ? std::ranges::any_of(stage.operands(), is_old)
                  : !reads_only_elementwise(stage, old))
      return false;
    is_stored = is_stored || outside_group(stage.result(), node).is(next);
  }
  return next.shape() == old.shape();
}

} // namespace

bool reads_elementwise(const Tensor &next, const Tensor &old) {
  std::optional<Node> stitched = producer_of(next);
  if (stitched && FusionGroup(*stitched).kind == FusionGroup::Kind::joined_loop)
    return is_stored_after_reads(*stitched, next, old);
  if (!stitched || !stitched->is<ops::Stitched>()) return false;
  Region region(*stitched);
  // A matmul has no prologue, so all its pointwise ops work at the position that is stored.
  if ((region.root && !as_matmul(*region.root)) ||
      region.store.strides != row_major_strides(region.computed.shape()))
    return false;
  return reads_only_elementwise(*stitched, old) && region.computed.shape() == old.shape();
}

void mark_overwriting(const Graph &graph, BufferTable &buffers, plan::PlanT &plan) {
  // A caller may cancel a run after seeing the size of a data-dependent output.
  for (const Port &port : graph.outputs())
    if (!port.type.is_tensor() || depends_on_data(element_count(port.type.shape))) return;
  int safe = static_cast<int>(plan.steps.size());
  while (safe > 0 && !can_fail(*plan.steps[safe - 1], plan)) --safe;
  std::map<std::string, Tensor> inputs;
  int position = -1;
  for (const Node &node : body_of(graph).nodes()) {
    if (auto input = node.as<ops::Input>()) inputs.emplace(input->name, node.result());
    auto output = node.as<ops::Output>();
    if (output) ++position;
    if (!output || !variable_of_port(output->name) || plan.outputs[position]->updates) continue;
    const Tensor &old = inputs.at(output->name);
    if (element_count(old.shape()).value() * dtype_size(old.dtype()) < min_overwritten_bytes)
      continue;
    int source = buffers.of(old);
    int target = buffers.find(plan::Storage::Output, position);
    const plan::BufferT &read = *plan.buffers[source], &written = *plan.buffers[target];
    int first = safe;
    while (first < std::ssize(plan.steps) && !uses(*plan.steps[first], target)) ++first;
    bool is_last_read =
        read.last_use < written.first_use ||
        (read.last_use == written.first_use && target == buffers.of(output->value) &&
         reads_elementwise(output->value, old));
    if (first == std::ssize(plan.steps) || !buffers.is_first_used_by(target, *plan.steps[first]) ||
        !is_last_read)
      continue;
    plan.outputs[position]->overwrites = true;
    if (plan.overwriting_step < 0 || first < plan.overwriting_step) plan.overwriting_step = first;
  }
}

} // namespace sartor::codegen::cpu
