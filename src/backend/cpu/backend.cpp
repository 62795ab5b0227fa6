#include "backend/cpu/backend.h"

#include "backend/common/plan/work.h"
#include "backend/cpu/conv/winograd.h"
#include "backend/cpu/gemm/integer_weights.h"
#include "backend/cpu/generators.h"
#include "backend/cpu/llvm/machine_code.h"
#include "backend/cpu/overwriting.h"
#include "backend/cpu/updates.h"
#include "passes/fusion/roles.h"
#include "runtime/device/cpu/kernel_image.h"
#include "support/message.h"

#include <future>

namespace sartor::codegen::cpu {
namespace {

/// Gives the name of the method, where there is a choice.
std::string_view generate_from_root(Kernel &kernel, const std::optional<WinogradPlan> &winograd) {
  const Node &fusion_root = kernel.region.fusion_root();
  if (auto reduce = fusion_root.as<ops::Reduce>())
    generate_reduction(kernel, *reduce);
  else if (auto prefix_scan = fusion_root.as<ops::PrefixScan>())
    generate_cumulative(kernel, *prefix_scan);
  else if (auto softmax = fusion_root.as<ops::Softmax>())
    generate_softmax(kernel, *softmax);
  else if (auto log_softmax = fusion_root.as<ops::LogSoftmax>())
    generate_log_softmax(kernel, *log_softmax);
  else if (auto layer_norm_core = fusion_root.as<ops::LayerNormCore>())
    generate_layer_norm(kernel, *layer_norm_core);
  else if (is_depthwise(fusion_root) || has_small_groups(fusion_root, kernel.target))
    generate_depthwise_window(kernel, fusion_root);
  else if (winograd)
    generate_winograd(kernel, *winograd);
  else
    generate_contractions({&kernel, 1});
  return winograd ? "winograd" : fusion_root.def().name;
}

std::string_view generate_fusion_group(FusionGroup::Kind kind, std::span<Kernel> stages) {
  if (kind == FusionGroup::Kind::attention) return generate_attention(stages), "attention";
  if (kind == FusionGroup::Kind::depth_first) return generate_depth_first(stages), "depth_first";
  if (kind == FusionGroup::Kind::siblings) return generate_contractions(stages), "joined_matmul";
  return generate_normed_matmul(stages[0], stages[1]), "normed_matmul";
}

class KernelLowering : public Lowering {
public:
  KernelLowering(const Target &target, const LoweringOptions &options, PlanBuilder &plan_builder)
      : target_(target), options_(options), plan_builder_(plan_builder) {}

  Executable run(const Graph &graph) {
    plan_builder_.plan.features = {target_.feature};
    if (options_.fusion_groups) fusion_groups_ = find_fusion_groups(graph, target_);
    updates_ = find_updates(graph, fusion_groups_);
    schedule(graph,
             {plan::Device::Cpu, [](const Node &) { return Placement(); },
              [&](const Node &node, Steps &steps) { lower_region(node, steps); }, updates_},
             plan_builder_);
    mark_overwriting(graph, fusion_groups_, buffers_, plan_builder_.plan);
    return finish();
  }

  Executable finish() override {
    std::vector<std::string> &features = plan_builder_.plan.features;
    if (!kernels_.empty() && !contains(features, target_.feature))
      features.push_back(target_.feature);
    if (std::ranges::any_of(kernels_, &Code::uses_extension)) features.push_back(target_.extension);
    // Packing is bound by memory, and compiling is not, so they go on side by side.
    auto constants = std::async(std::launch::async | std::launch::deferred,
                                [&] { return buffers_.write_constants(); });
    LinkedImage image = link_kernels(compile_kernels(kernels_, target_), target_);
    plan_builder_.plan.kernel_offsets = image.kernel_offsets;
    return {plan_builder_.packed(),
            copy_bytes({reinterpret_cast<char *>(image.bytes.data()), image.bytes.size()}),
            constants.get()};
  }

  void lower_region(const Node &stitched, Steps &steps) override {
    auto fused = fusion_groups_.find(stitched.id());
    FusionGroup fusion_group = fused == fusion_groups_.end()
                                   ? FusionGroup{FusionGroup::Kind::single, {stitched}}
                                   : fused->second;
    if (fusion_group.stages.empty()) return;
    std::vector<const void *> key = key_of(fusion_group);
    if (updates_.contains(stitched.id())) {
      codegen::add_step(steps, preserving(Region(stitched), buffers_, sizes_));
      key.push_back(&updates_);
    }
    std::optional<WinogradPlan> winograd = winograd_for(fusion_group);
    // That choice rests on the weights' values, which the key leaves out.
    if (winograd) key.push_back(&ops::Convolve::def);
    auto known = generated_.find(key);
    if (known != generated_.end())
      return add_launches(known->second, fusion_group, buffers_, steps);
    Generated fresh{tensors_of(fusion_group), generate(fusion_group, winograd)};
    add_launches(fresh, fusion_group, buffers_, steps);
    if (fresh.is_reusable()) generated_.emplace(std::move(key), std::move(fresh));
  }

private:
  /// Gives the name of the kernel's method.
  using Fill = std::function<std::string_view(std::span<Kernel>)>;

  std::optional<WinogradPlan> winograd_for(const FusionGroup &fusion_group) const {
    if (!options_.winograd || fusion_group.stages.size() > 1 ||
        std::ranges::none_of(fusion_group.stages[0].regions()[0].nodes(), is_plain_3x3))
      return std::nullopt;
    Region region(fusion_group.stages[0]);
    if (element_count(region.computed.shape()) == 0) return std::nullopt;
    return plan_winograd(region, target_);
  }

  std::vector<LaunchTemplate> generate(const FusionGroup &fusion_group,
                                       const std::optional<WinogradPlan> &winograd) {
    std::vector<Region> regions(fusion_group.stages.begin(), fusion_group.stages.end());
    const Region &region = regions.back();
    bool is_in_place = updates_.contains(region.stitched.id());
    std::vector<LaunchTemplate> launch_templates;
    auto add = [&](const Fill &fill) {
      // The launches of one region count as one in a profile.
      launch_templates.push_back(generate_kernel(
          regions, launch_templates.empty() ? work_of(fusion_group, is_in_place) : Work(), fill));
    };
    std::string_view name = region.root ? region.root->def().name : "loop";
    if (element_count(region.computed.shape()) == 0) return launch_templates;
    if (winograd && !winograd->has_constant_weights)
      add([&](auto stages) { return generate_winograd_weights(stages[0], *winograd), "winograd"; });
    if (regions.size() > 1)
      add([&](auto stages) { return generate_fusion_group(fusion_group.kind, stages); });
    else if (region.root && is_fusion_root(role_of(*region.root)))
      add([&](auto stages) { return generate_from_root(stages[0], winograd); });
    else
      for (const Piece &piece : pieces_of(region, is_in_place))
        add([&](auto stages) { return generate_loop(stages[0], piece), name; });
    if (auto op = region.root ? region.root->as<ops::ScatterUpdate>() : std::nullopt)
      add([&](auto stages) { return generate_scatter(stages[0], *op), name; });
    return launch_templates;
  }

  LaunchTemplate generate_kernel(const std::vector<Region> &regions, const Work &work,
                                 const Fill &fill) {
    auto code = std::make_unique<Code>(context_, target_);
    KernelParts kernel;
    std::vector<Kernel> stages;
    stages.reserve(regions.size());
    for (const Region &region : regions) stages.emplace_back(*code, target_, region, kernel);
    kernel.quantizes_activations = options_.quantize_activations;
    const Tensor &result = regions.back().computed;
    plan::LaunchT step;
    step.label = message(fill(stages), " ", result.type(), ": ");
    step.argument_sizes = sizes_(code->size_arguments());
    step.tiles_size = sizes_(kernel.tiles * Dim::min(element_count(result.shape()), 1));
    step.scratch_size = sizes_(kernel.scratch_bytes + scratch_header_bytes);
    step.cost_size = sizes_(kernel.cycles);
    step.operations_size = sizes_(work.operations);
    step.traffic_size = sizes_(work.traffic);
    step.weights = kernel.weights;
    step.weight_parts = kernel.weight_parts;
    add_run_errors(kernel.run_errors, sizes_, step);
    auto [entry, is_new] =
        kernel_numbers_.try_emplace(code->finish(), static_cast<int>(kernels_.size()));
    step.kernel = entry->second;
    if (is_new) kernels_.push_back(std::move(code));
    return {std::move(step), std::move(kernel.buffers)};
  }

  const Target &target_;
  LoweringOptions options_;
  FusionGroups fusion_groups_;
  Updates updates_;
  PlanBuilder &plan_builder_;
  SizeTable &sizes_ = plan_builder_.sizes;
  BufferTable &buffers_ = plan_builder_.buffers;
  CodeContext context_;
  std::vector<std::unique_ptr<Code>> kernels_;
  std::unordered_map<std::string, int> kernel_numbers_;
  std::map<std::vector<const void *>, Generated> generated_;
};

} // namespace

bool has_generator(const Node &composite) {
  auto is_along_rows = [](const auto &op) {
    return op && normalize_axis(op->axis, op->x.rank()) == op->x.rank() - 1;
  };
  return composite.is<ops::LayerNormCore>() || composite.is<ops::DequantizeLoad>() ||
         composite.is<ops::RoundTo>() || composite.is<ops::Overwrite>() ||
         is_along_rows(composite.as<ops::Softmax>()) ||
         is_along_rows(composite.as<ops::LogSoftmax>());
}

QuantizedKernels quantized_kernels(const Target &target, bool winograd) {
  auto data_type = [=](const Node &product, const ConstantMatrix &weights, bool may_take_bytes) {
    return integer_data_type(
        product, weights,
        may_take_bytes && !(winograd && gains_from_integer_winograd(product, target)), target);
  };
  auto expands_weights = [=](const Node &product) {
    auto op = product.as<ops::Convolve>();
    return !op || (op->groups == 1 && !(winograd && is_plain_3x3(product)));
  };
  return {target.bytes(), data_type, expands_weights};
}

Executable lower(const Graph &graph, const Target &target, const LoweringOptions &options) {
  PlanBuilder plan_builder;
  return KernelLowering(target, options, plan_builder).run(graph);
}

std::unique_ptr<Lowering> make_lowering(const Target &target, PlanBuilder &plan_builder) {
  return std::make_unique<KernelLowering>(target, LoweringOptions{false, false}, plan_builder);
}

} // namespace sartor::codegen::cpu
