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

/// The source nodes that the region computes.
std::string origins_of(const Node &stitched) {
  std::vector<std::string> origins;
  for (const Node &node : stitched.regions()[0].nodes())
    if (role_of(node) != Role::outside && role_of(node) != Role::view &&
        !contains(origins, node.origin()))
      origins.push_back(node.origin());
  return origins.empty() ? stitched.origin() : join(origins);
}

/// A launch without its buffers, so that it serves every region of the same structure.
struct Recipe {
  plan::LaunchT launch;
  /// In terms of the tensors of the region for which it was generated.
  std::vector<KernelBuffer> buffers;
};

struct Generated {
  Node stitched;
  std::vector<Recipe> recipes = {};
};

class Lowering {
public:
  explicit Lowering(const Target &target) : target_(target) {}

  Executable run(const Graph &graph) {
    plan_.features = {target_.feature};
    schedule(graph, plan_, sizes_, buffers_,
             [&](const Node &node, Steps &steps) { lower_region(node, steps); });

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
  void lower_region(const Node &stitched, Steps &steps) {
    std::vector<const void *> key = structure_of(stitched.regions()[0]);
    std::set<const void *> seen;
    for (const Tensor &operand : stitched.operands()) {
      // A kernel packs constants, holds scalar ones, and takes a repeated operand once.
      std::optional<Node> producer = producer_of(operand);
      bool is_constant = producer && producer->is<ops::Constant>();
      bool is_special = !seen.insert(id_of(operand)).second ||
                        (is_constant && element_count(operand.shape()) == 1);
      key.push_back(is_special ? stitched.id() : is_constant ? &ops::Constant::def : nullptr);
    }
    auto known = generated_.find(key);
    if (known != generated_.end()) return add_launches(known->second, stitched, steps);
    Generated fresh{stitched, generate(Region(stitched))};
    add_launches(fresh, stitched, steps);
    // A fault names its own source node.
    if (std::ranges::all_of(fresh.recipes, [](const Recipe &r) { return r.launch.faults.empty(); }))
      generated_.emplace(std::move(key), std::move(fresh));
  }

  void add_launches(const Generated &generated, const Node &stitched, Steps &steps) {
    std::vector<Tensor> theirs =
        joined(generated.stitched.operands(), generated.stitched.results());
    std::vector<Tensor> ours = joined(stitched.operands(), stitched.results());
    auto own = [&](const Tensor &tensor) {
      auto place = std::ranges::find(theirs, id_of(tensor), id_of);
      return place == theirs.end() ? tensor : ours[place - theirs.begin()];
    };
    for (const Recipe &recipe : generated.recipes) {
      plan::LaunchT launch = recipe.launch;
      launch.label += origins_of(stitched);
      for (KernelBuffer buffer : recipe.buffers) {
        auto *data = std::get_if<ConstantData>(&buffer);
        if (data && data->source) data->source = own(data->source);
        launch.buffers.push_back(data ? buffers_.add(*data)
                                      : buffers_.of(own(std::get<Tensor>(buffer))));
      }
      std::vector<int> used = launch.buffers;
      buffers_.use(used, add_step(steps, std::move(launch)));
    }
  }

  std::vector<Recipe> generate(const Region &region) {
    std::vector<Recipe> recipes;
    auto add = [&](const std::function<void(Kernel &)> &fill) {
      recipes.push_back(generate_kernel(region, fill));
    };
    if (element_count(region.computed.shape()) == 0) return recipes;
    if (region.core && is_anchor(role_of(*region.core))) {
      add([&](Kernel &kernel) { generate_anchored(kernel, *region.core); });
      return recipes;
    }
    for (const Piece &piece : pieces_of(region))
      add([&](Kernel &kernel) { generate_loop(kernel, piece); });
    if (auto op = region.core ? region.core->as<ops::Deposit>() : std::nullopt)
      add([&](Kernel &kernel) { generate_scatter(kernel, *op); });
    return recipes;
  }

  Recipe generate_kernel(const Region &region, const std::function<void(Kernel &)> &fill) {
    auto code = std::make_unique<Code>(context_);
    Kernel kernel(*code, target_, region);
    fill(kernel);
    plan::LaunchT step;
    step.argument_sizes = sizes_(code->size_arguments());
    step.tiles_size = sizes_(kernel.tiles * Dim::min(element_count(region.computed.shape()), 1));
    step.scratch_size = sizes_(kernel.scratch_bytes + scratch_header_bytes);
    step.cost_size = sizes_(kernel.cycles);
    for (const Fault &fault : kernel.faults) {
      plan::FaultT &entry = *step.faults.emplace_back(std::make_unique<plan::FaultT>());
      entry.origin = fault.origin;
      entry.rule = fault.rule;
      entry.limit_size = sizes_(fault.limit);
    }
    step.label =
        message(region.core ? region.core->def().name : "loop", " ", region.computed.type(), ": ");
    auto [entry, is_new] =
        kernel_numbers_.try_emplace(code->finish(), static_cast<int>(kernels_.size()));
    step.kernel = entry->second;
    if (is_new) kernels_.push_back(std::move(code));
    return {std::move(step), std::move(kernel.buffers)};
  }

  const Target &target_;
  plan::PlanT plan_;
  SizeTable sizes_{plan_};
  BufferTable buffers_{plan_, sizes_};
  CodeContext context_;
  std::vector<std::unique_ptr<Code>> kernels_;
  std::unordered_map<std::string, int> kernel_numbers_;
  std::map<std::vector<const void *>, Generated> generated_;
};

} // namespace

bool has_generator(const Node &composite) {
  auto softmax = composite.as<ops::Softmax>();
  return composite.is<ops::Standardize>() ||
         (softmax && normalize_axis(softmax->axis, softmax->x.rank()) == softmax->x.rank() - 1);
}

Executable lower(const Graph &graph, const Target &target) { return Lowering(target).run(graph); }

} // namespace sartor::cpu
