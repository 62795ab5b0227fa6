#include "runtime/exec/decoded_steps.h"

#include <algorithm>

namespace sartor {
namespace {

using StoredSteps = flatbuffers::Vector<flatbuffers::Offset<plan::Step>>;

// How far ahead prefetching looks, past launches without weights such as norms and attention.
constexpr uint32_t max_steps_ahead = 4;

const plan::Launch *next_with_weights(const StoredSteps &steps, uint32_t position) {
  for (uint32_t next = position + 1; next < std::min(steps.size(), position + max_steps_ahead + 2);
       ++next) {
    const plan::Launch *launch = steps.Get(next)->action_as_Launch();
    // Stop at any step that is not a launch, since it may change the sizes of later steps.
    if (!launch || launch->weights() >= 0) return launch;
  }
  return nullptr;
}

std::vector<DecodedStep> decode_block(const StoredSteps &steps, const plan::Plan &plan,
                                      const KernelImage &image) {
  std::vector<DecodedStep> decoded;
  decoded.reserve(steps.size());
  for (uint32_t position = 0; position < steps.size(); ++position) {
    const plan::Step &stored = *steps.Get(position);
    DecodedStep &step = decoded.emplace_back(
        DecodedStep{&stored, stored.action_type(), stored.device() == plan::Device::Cpu,
                    span_of(stored.allocates()), span_of(stored.releases())});
    auto add_blocks = [&](int flag, const StoredSteps *first, const StoredSteps *second) {
      step.flag = flag;
      for (const StoredSteps *block : {first, second})
        step.blocks.push_back(decode_block(*block, plan, image));
    };
    if (const plan::Loop *loop = stored.action_as_Loop()) {
      add_blocks(loop->flag(), loop->condition(), loop->body());
    } else if (const plan::Branch *branch = stored.action_as_Branch()) {
      add_blocks(branch->flag(), branch->when_true(), branch->when_false());
    } else if (const plan::Launch *launch = stored.action_as_Launch(); launch && step.is_on_cpu) {
      step.kernel = image.kernel_at(plan.kernel_offsets()->Get(launch->kernel()));
      step.buffers = span_of(launch->buffers());
      step.argument_sizes = span_of(launch->argument_sizes());
      step.tiles_size = launch->tiles_size();
      step.scratch_size = launch->scratch_size();
      step.cost_size = launch->cost_size();
      if (launch->weights() >= 0) step.upcoming = next_with_weights(steps, position);
    }
  }
  return decoded;
}

} // namespace

std::vector<DecodedStep> decode_steps(const plan::Plan &plan, const KernelImage &image) {
  return decode_block(*plan.steps(), plan, image);
}

} // namespace sartor
