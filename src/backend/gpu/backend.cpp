#include "backend/gpu/backend.h"

#include "backend/common/plan/launches.h"
#include "backend/common/plan/work.h"
#include "backend/gpu/generators.h"
#include "passes/fusion/roles.h"
#include "runtime/device/cpu/machine.h"
#include "runtime/device/vulkan/device.h"
#include "support/phase_timer.h"

#include <unordered_set>

namespace sartor::codegen::gpu {
namespace {

void generate_region(Kernels &kernels, const Region &region) {
  if (!region.root || !is_fusion_root(role_of(*region.root)))
    return generate_loops(kernels, region);
  if (auto op = region.root_as<ops::Reduce>()) return generate_reduction(kernels, region, *op);
  if (auto op = region.root_as<ops::PrefixScan>()) return generate_cumulative(kernels, region, *op);
  if (auto op = region.root_as<ops::Pool>()) return generate_pool(kernels, region, *op);
  is_contraction(*region.root) ? generate_matmul(kernels, region) : generate_rows(kernels, region);
}

using RuntimeOpGenerator = void (*)(Kernels &, const Node &);

/// Null for any node but a runtime op that has a GPU kernel.
RuntimeOpGenerator generator_for(const Node &node) {
  static const std::map<const OpDef *, RuntimeOpGenerator> generators{
      {&ops::OrderRows::def, generate_order_rows},
      {&ops::TruePositions::def, generate_true_positions},
      {&ops::DistinctRows::def, generate_distinct_rows},
      {&ops::SurvivingBoxes::def, generate_surviving_boxes},
      {&ops::FactorMatrices::def, generate_factor_matrices},
      {&ops::SolveFactored::def, generate_solve_factored},
      {&ops::FourierRows::def, generate_fourier_rows}};
  auto entry = generators.find(&node.def());
  return entry == generators.end() ? nullptr : entry->second;
}

Dim bytes_of(const KernelBuffer &buffer) {
  if (const auto *tensor = std::get_if<Tensor>(&buffer))
    return element_count(tensor->shape()) * dtype_size(tensor->dtype());
  const auto *workspace = std::get_if<Workspace>(&buffer);
  return workspace ? workspace->bytes : std::get<ConstantData>(buffer).bytes;
}

void group_attention(const Block &block, const Target &target) {
  std::vector<Node> nodes = block.nodes();
  std::unordered_set<const void *> unfused;
  for (const Node &node : nodes)
    if (node.is<ops::Stitched>()) unfused.insert(node.id());
  for (const Node &node : nodes) {
    if (!node.is<ops::Stitched>())
      for (const Block &inner : node.regions()) group_attention(inner, target);
    if (!unfused.erase(node.id())) continue;
    std::vector<Node> stages = attention_from(
        Region(node), [&](const Node &other) { return unfused.contains(other.id()); });
    if (stages.empty() ||
        !can_fuse_attention(std::vector<Region>(stages.begin(), stages.end()), target))
      continue;
    for (const Node &stage : stages) unfused.erase(stage.id());
    FusionGroup(FusionGroup::Kind::attention, stages).enclose();
  }
}

/// Whether a region fits the device is known only once its kernels are generated, so `analyze`
/// generates them all.
class GpuLowering : public Lowering {
public:
  GpuLowering(const Target &target, PlanBuilder &builder) : target_(target), builder_(builder) {}

  Updates analyze(const Graph &graph) override {
    generate_block(body_of(graph));
    return {};
  }

  std::string unsupported_reason(const Node &node) const override {
    return outcomes_.at(node.id()).unsupported_reason;
  }

  void lower(const Node &node, Steps &steps) override {
    add_launches(*outcomes_.at(node.id()).generated, node, builder_.buffers, steps);
  }

  SharedBytes finish() override {
    add_shaders();
    return {};
  }

private:
  struct Outcome {
    std::string unsupported_reason = {};
    /// Null if the node is unsupported.
    std::shared_ptr<const Generated> generated = nullptr;
  };

  void generate_block(const Block &block) {
    for (const Node &node : block.nodes()) {
      if (generator_for(node) || is_kernel(node))
        outcomes_[node.id()] = try_generate(FusionGroup(node));
      else
        for (const Block &inner : node.regions()) generate_block(inner);
    }
  }

  /// Generates the group's kernels, or gives the reason why the device cannot run them.
  Outcome try_generate(const FusionGroup &group) {
    bool is_runtime_op = group.stages[0].def().traits.runtime_op;
    std::vector<const void *> key =
        is_runtime_op ? std::vector{group.stages[0].id()} : key_of(group);
    auto known = generated_.find(key);
    std::shared_ptr<const Generated> generated =
        known == generated_.end() ? nullptr : known->second;
    if (!generated) {
      Kernels kernels = generate(group);
      std::vector<std::string> texts;
      for (Kernel &kernel : kernels.all) {
        texts.push_back(kernel.finish());
        if (std::string reason = unsupported_reason_for(kernel); !reason.empty()) return {reason};
      }
      Generated fresh{tensors_of(group)};
      for (Kernel &kernel : kernels.all)
        fresh.launch_templates.push_back(
            launch_template_for(kernel, texts[fresh.launch_templates.size()], group));
      generated = std::make_shared<Generated>(std::move(fresh));
      if (generated->is_reusable()) generated_.emplace(std::move(key), generated);
    }
    return {"", generated};
  }

  Kernels generate(const FusionGroup &group) {
    Kernels kernels{context_, target_};
    const Node &last = group.stages.back();
    auto is_empty = [](const Tensor &x) { return element_count(x.shape()) == 0; };
    if (std::ranges::all_of(last.results(), is_empty)) return kernels;
    if (last.def().traits.runtime_op) return generator_for(last)(kernels, last), std::move(kernels);
    std::vector<Region> regions(group.stages.begin(), group.stages.end());
    regions.size() > 1 ? generate_attention(kernels, regions)
                       : generate_region(kernels, regions[0]);
    return kernels;
  }

  std::string unsupported_reason_for(const Kernel &kernel) const {
    for (const std::string &feature : kernel.code.features)
      if (!target_.has(feature)) return message("the GPU lacks ", feature);
    for (const KernelBuffer &buffer : kernel.buffers)
      if (Dim bytes = bytes_of(buffer); bytes.is_constant() && bytes.value() > target_.tensor_bytes)
        return message("a tensor has more than the GPU's ", target_.tensor_bytes, " bytes");
    if (kernel.code.shared_bytes > target_.shared_bytes)
      fail("internal error: a kernel takes ", kernel.code.shared_bytes, " bytes of shared memory");
    return {};
  }

  LaunchTemplate launch_template_for(Kernel &kernel, const std::string &text,
                                     const FusionGroup &group) {
    SizeTable &sizes = builder_.sizes;
    const Node &last = group.stages.back();
    bool is_region = last.is<ops::Stitched>();
    Tensor result = is_region ? Region(last).computed : last.result();
    Work work = is_region && kernel.counts_work ? work_of(group, false) : Work();
    plan::LaunchT launch;
    launch.info = kernel_info(kernel.method, result.type());
    launch.argument_sizes = sizes(kernel.code.size_arguments());
    launch.tiles_size =
        sizes(last.results().size() == 1 ? kernel.tiles * Dim::min(element_count(result.shape()), 1)
                                         : kernel.tiles);
    launch.operations_size = sizes(work.operations);
    launch.traffic_size = sizes(work.traffic);
    launch.written = kernel.written;
    launch.part_of = kernel.is_part ? 1 : 0;
    add_run_errors(kernel.run_errors, sizes, launch);
    auto [entry, is_new] = shader_numbers_.try_emplace(text, static_cast<int>(shaders_.size()));
    launch.kernel = entry->second;
    if (is_new && builder_.kernel_ir) *builder_.kernel_ir += text + "\n";
    if (is_new) shaders_.push_back(std::move(kernel.shader));
    return {std::move(launch), std::move(kernel.buffers)};
  }

  void add_shaders() {
    for (const auto &code : shaders_) {
      plan::ShaderT &shader =
          *builder_.plan.shaders.emplace_back(std::make_unique<plan::ShaderT>());
      shader.features = {code->features.begin(), code->features.end()};
      shader.threads = code->threads;
      shader.shared_bytes = code->shared_bytes;
      shader.subgroup_size = code->uses_matrices() ? target_.subgroup_size : 0;
    }
    PhaseTimer timer("spirv");
    context_.share_among_threads();
    in_parallel(shaders_.size(), available_cpus(),
                [&](size_t i) { builder_.plan.shaders[i]->words = shaders_[i]->to_spirv(); });
  }

  const Target &target_;
  PlanBuilder &builder_;
  CodeContext context_;
  std::unordered_map<const void *, Outcome> outcomes_;
  std::map<std::vector<const void *>, std::shared_ptr<const Generated>> generated_;
  std::vector<std::unique_ptr<Shader>> shaders_;
  std::unordered_map<std::string, int> shader_numbers_;
};

class GpuBackend : public Backend {
public:
  explicit GpuBackend(Target target) : target_(std::move(target)) {}

  plan::Device device() const override { return plan::Device::Vulkan; }
  std::string feature() const override { return std::string(vulkan_feature); }
  std::string target_key() const override { return target_.str(); }

  bool keeps(const Node &composite) const override { return is_common_composite(composite); }
  bool has_kernel_for(const Node &runtime_op) const override { return generator_for(runtime_op); }
  bool multiplies_float16() const override { return target_.matrix.has_value(); }

  QuantizedKernels quantized_kernels() const override {
    auto expands_weights = [](const Node &contraction) {
      auto op = contraction.as<ops::Convolve>();
      return !op || op->groups == 1;
    };
    return {DType::uint8, nullptr, expands_weights};
  }

  std::vector<Pass> passes(bool narrow_operands) const override {
    std::vector<Pass> own{{"split-weights", [bytes = target_.tensor_bytes](const Graph &graph) {
                             split_large_weights(graph, bytes);
                           }}};
    if (narrow_operands) own.push_back({"read-half-operands", read_half_operands});
    return own;
  }

  void form_fusion_groups(const Graph &graph) const override {
    group_attention(body_of(graph), target_);
  }

  std::unique_ptr<Lowering> lowering(PlanBuilder &builder) const override {
    return std::make_unique<GpuLowering>(target_, builder);
  }

private:
  Target target_;
};

} // namespace

std::shared_ptr<const Backend> open_backend(const CompileOptions &options, ProgramCode &code) {
  Target target = Target::named(options.gpu);
  try {
    code.gpu = &hal::open_device(options.device);
  } catch (const Error &) {
    if (options.gpu == "native") throw;
  }
  if (code.gpu) code.device = code.gpu->info().name;
  if (options.gpu == "native")
    target = Target::of(dynamic_cast<vulkan::Device &>(*code.gpu).adapter);
  return std::make_shared<GpuBackend>(target);
}

} // namespace sartor::codegen::gpu
