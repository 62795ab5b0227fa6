#include "cpu/backend.h"

#include "base/message.h"
#include "cpu/generators.h"
#include "cpu/machine_code.h"
#include "cpu/schedule.h"
#include "passes/roles.h"
#include "runtime/kernel_image.h"
#include "runtime/machine.h"

#include <future>

namespace sartor::cpu {
namespace {

void generate_anchored(Kernel &kernel, const Node &anchor) {
  if (auto op = anchor.as<ops::Reduce>()) return generate_reduction(kernel, *op);
  if (auto op = anchor.as<ops::Cumulate>()) return generate_cumulative(kernel, *op);
  if (auto op = anchor.as<ops::Softmax>()) return generate_softmax(kernel, *op);
  if (auto op = anchor.as<ops::Standardize>()) return generate_standardize(kernel, *op);
  if (auto op = anchor.as<ops::BatchMatmul>()) return generate_matmul(kernel, *op);
  auto op = anchor.as<ops::Convolve>();
  bool mixes_channels =
      op && (op->groups == 1 || op->weights.dim(0) != op->groups || op->weights.dim(1) != 1);
  if (mixes_channels)
    generate_convolution(kernel, anchor);
  else
    generate_channelwise_window(kernel, anchor);
}

/// The region's core and result, and the source nodes that it computes.
std::string label_of(const Region &region) {
  std::vector<std::string> origins;
  for (const Node &node : region.stitched.regions()[0].nodes())
    if (role_of(node) != Role::outside && role_of(node) != Role::view &&
        !contains(origins, node.origin()))
      origins.push_back(node.origin());
  if (origins.empty()) origins.push_back(region.stitched.origin());
  return message(region.core ? region.core->def().name : "loop", " ", region.computed.type(), ": ",
                 join(origins));
}

class Lowering {
public:
  explicit Lowering(const Target &target) : target_(target) {}

  Executable run(const Graph &graph) {
    plan_.features = {target_.feature};
    schedule(graph, plan_, sizes_, buffers_,
             [&](const Node &node, Steps &steps) { lower_region(Region(node), steps); });

    // Packing is bound by memory, and compiling is not, so they go on side by side.
    auto constants = std::async(std::launch::async | std::launch::deferred,
                                [&] { return buffers_.write_constants(); });
    LinkedImage image = link_kernels(compile_kernels(kernels_, target_, available_cpus()), target_);
    plan_.kernel_offsets = image.kernel_offsets;

    flatbuffers::FlatBufferBuilder builder;
    builder.Finish(plan::Plan::Pack(builder, &plan_));
    return {{builder.GetBufferPointer(), builder.GetBufferPointer() + builder.GetSize()},
            std::move(image.bytes),
            constants.get()};
  }

private:
  void lower_region(const Region &region, Steps &steps) {
    if (element_count(region.computed.shape()) == 0) return;
    if (region.core && is_anchor(role_of(*region.core)))
      return launch(region, steps,
                    [&](Kernel &kernel) { generate_anchored(kernel, *region.core); });
    for (const Piece &piece : pieces_of(region))
      launch(region, steps, [&](Kernel &kernel) { generate_loop(kernel, piece); });
    if (auto op = region.core ? region.core->as<ops::Deposit>() : std::nullopt)
      launch(region, steps, [&](Kernel &kernel) { generate_scatter(kernel, *op); });
  }

  void launch(const Region &region, Steps &steps, const std::function<void(Kernel &)> &generate) {
    auto code = std::make_unique<Code>(context_);
    Kernel kernel(*code, target_, region);
    generate(kernel);
    plan::LaunchT step;
    for (KernelBuffer &buffer : kernel.buffers) {
      const auto *tensor = std::get_if<Tensor>(&buffer);
      step.buffers.push_back(tensor ? buffers_.of(*tensor)
                                    : buffers_.add(std::move(std::get<ConstantData>(buffer))));
    }
    for (const Dim &size : code->size_arguments()) step.argument_sizes.push_back(sizes_(size));
    step.tiles_size = sizes_(kernel.tiles * Dim::min(element_count(region.computed.shape()), 1));
    step.scratch_size = sizes_(kernel.scratch_bytes + scratch_header_bytes);
    step.cost_size = sizes_(kernel.cycles);
    for (const Fault &fault : kernel.faults) {
      plan::FaultT &entry = *step.faults.emplace_back(std::make_unique<plan::FaultT>());
      entry.origin = fault.origin;
      entry.rule = fault.rule;
      entry.limit_size = sizes_(fault.limit);
    }
    step.label = label_of(region);
    auto [entry, is_new] =
        kernel_numbers_.try_emplace(code->finish(), static_cast<int>(kernels_.size()));
    step.kernel = entry->second;
    if (is_new) kernels_.push_back(std::move(code));
    std::vector<int> used = step.buffers;
    buffers_.use(used, add_step(steps, std::move(step)));
  }

  const Target &target_;
  plan::PlanT plan_;
  SizeTable sizes_{plan_};
  BufferTable buffers_{plan_, sizes_};
  CodeContext context_;
  std::vector<std::unique_ptr<Code>> kernels_;
  std::unordered_map<std::string, int> kernel_numbers_;
};

} // namespace

bool has_generator(const Node &composite) {
  auto softmax = composite.as<ops::Softmax>();
  return composite.is<ops::Standardize>() ||
         (softmax && normalize_axis(softmax->axis, softmax->x.rank()) == softmax->x.rank() - 1);
}

Executable lower(const Graph &graph, const Target &target) { return Lowering(target).run(graph); }

} // namespace sartor::cpu
