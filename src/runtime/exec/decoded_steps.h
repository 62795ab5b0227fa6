// A plan's steps as plain structs. Each field of a flatbuffer is found through a table, and those
// lookups would cost a small kernel, such as a loop's counter, several times its own time.
#pragma once

#include "runtime/device/cpu/kernel_image.h"
#include "runtime/plan_generated.h"

#include <vector>

namespace sartor {

/// The fields that the executor reads most; see plan.fbs. It points into the plan.
struct DecodedStep {
  const plan::Step *stored = nullptr;
  plan::Action action = plan::Action::NONE;
  bool is_on_cpu = true;
  std::span<const int> allocates = {}, releases = {};

  /// These are set for a launch on the CPU.
  Kernel kernel = nullptr;
  std::span<const int> buffers = {}, argument_sizes = {};
  int tiles_size = 0, scratch_size = 0, cost_size = 0;
  /// A launch that follows closely, and whose weights this one prefetches; null if there is none.
  const plan::Launch *upcoming = nullptr;

  /// A loop's condition and body, or a branch's paths for true and for false.
  std::vector<std::vector<DecodedStep>> blocks = {};
  int flag = 0;
};

std::vector<DecodedStep> decode_steps(const plan::Plan &plan, const KernelImage &image);

/// Empty for a list that the plan leaves out.
inline std::span<const int> span_of(const flatbuffers::Vector<int> *numbers) {
  return numbers ? std::span(numbers->data(), numbers->size()) : std::span<const int>();
}

} // namespace sartor
