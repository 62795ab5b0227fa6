#include "backend/gpu/backend.h"

#include "backend/common/plan/work.h"
#include "backend/cpu/backend.h"
#include "backend/gpu/generators.h"
#include "passes/fusion/roles.h"

#include <unordered_set>

namespace sartor::codegen::gpu {
namespace {

void generate_region(Kernels &kernels, const Region &region) {
  if (!region.root || !is_fusion_root(role_of(*region.root)))
    return generate_loops(kernels, region);
  if (auto op = region.root_as<ops::Reduce>()) return generate_reduction(kernels, region, *op);
  if (auto op = region.root_as<ops::PrefixScan>()) return generate_cumulative(kernels, region, *op);
  if (auto op = region.root_as<ops::Pool>()) return generate_pool(kernels, region, *op);
  is_contraction(*region.root) ? generate_product(kernels, region) : generate_rows(kernels, region);
}

using RuntimeOpGenerator = void (*)(Kernels &, const Node &);

/// Null for one that only the host can run.
RuntimeOpGenerator generator_for(const Node &runtime_op) {
  static const std::map<const OpDef *, RuntimeOpGenerator> generators{
      {&ops::OrderRows::def, generate_order_rows},
      {&ops::TruePositions::def, generate_true_positions},
      {&ops::DistinctRows::def, generate_distinct_rows},
      {&ops::SurvivingBoxes::def, generate_surviving_boxes},
      {&ops::FactorMatrices::def, generate_factor_matrices},
      {&ops::SolveFactored::def, generate_solve_factored},
      {&ops::FourierRows::def, generate_fourier_rows}};
  auto entry = generators.find(&runtime_op.def());
  return entry == generators.end() ? nullptr : entry->second;
}

Dim bytes_of(const KernelBuffer &buffer) {
  if (const auto *tensor = std::get_if<Tensor>(&buffer))
    return element_count(tensor->shape()) * dtype_size(tensor->dtype());
  const auto *workspace = std::get_if<Workspace>(&buffer);
  return workspace ? workspace->bytes : std::get<ConstantData>(buffer).bytes;
}

bool has_decode(const Node &node) {
  return node.is<ops::Stitched>() &&
         std::ranges::any_of(node.regions()[0].nodes(), &Node::is<ops::DequantizeLoad>);
}

class Lowering {
public:
  Lowering(const Target &target, const cpu::Target &host, const LoweringOptions &options)
      : target_(target), options_(options), host_(cpu::make_lowering(host, plan_builder_)) {}

  std::optional<Executable> run(const Graph &graph) {
    place_block(body_of(graph));
    if (leaves_decode_) return std::nullopt;
    if (!options_.cpu_fallback && !unsupported_reasons_.empty())
      fail("expected a graph that the GPU runs whole, since the CPU fallback is off, got ",
           unsupported_reasons_.size(), " parts that it cannot:\n  ",
           join(unsupported_reasons_, "\n  "));
    plan_builder_.plan.features = {std::string(vulkan_feature)};
    schedule(graph,
             {plan::Device::Vulkan,
              [&](const Node &node) { return placed_.at(node.id()).placement; },
              [&](const Node &node, Steps &steps) { lower(node, steps); }},
             plan_builder_);
    add_shaders();
    return host_->finish();
  }

private:
  struct Placed {
    Placement placement;
    /// Null unless a chain runs in the node's place, on the GPU.
    std::shared_ptr<const Generated> generated = nullptr;
    FusionGroup fusion_group = {};
  };

  void place_block(const Block &block) {
    std::vector<Node> nodes = block.nodes();
    std::unordered_set<const void *> free;
    for (const Node &node : nodes)
      if (node.is<ops::Stitched>()) free.insert(node.id());
    for (const Node &node : nodes) {
      if (node.def().traits.runtime_op) place_runtime_op(node);
      if (!node.is<ops::Stitched>())
        for (const Block &inner : node.regions()) place_block(inner);
      if (!free.erase(node.id())) continue;
      std::vector<Node> stages =
          options_.fusion_groups
              ? attention_from(Region(node),
                               [&](const Node &other) { return free.contains(other.id()); })
              : std::vector<Node>();
      if (stages.empty() ||
          !can_fuse_attention(std::vector<Region>(stages.begin(), stages.end()), target_) ||
          !place({FusionGroup::Kind::attention, stages}).empty()) {
        place_alone(node);
        continue;
      }
      for (const Node &stage : stages) free.erase(stage.id());
    }
  }

  void place_runtime_op(const Node &node) {
    if (generator_for(node)) return place_alone(node);
    // These are no fallback: lists are the host's to keep, as sizes are, and the rest was asked
    // for.
    bool leaves_process = node.is<ops::RunDelegate>() || node.is<ops::SumOverRanks>();
    placed_[node.id()] = {
        {plan::Device::Cpu,
         leaves_process ? message(node.def().name, " works on the host's memory") : ""}};
  }

  void place_alone(const Node &node) {
    FusionGroup alone{FusionGroup::Kind::single, {node}};
    std::string unsupported_reason = place(alone);
    if (unsupported_reason.empty()) return;
    placed_[node.id()] = {{plan::Device::Cpu, unsupported_reason}};
    leaves_decode_ = leaves_decode_ || has_decode(node);
    unsupported_reasons_.push_back(message(source_locs_of(alone), ": ", unsupported_reason));
  }

  /// On the GPU, or else it gives why not.
  std::string place(const FusionGroup &fusion_group) {
    bool is_runtime_op = fusion_group.stages[0].def().traits.runtime_op;
    std::vector<const void *> key =
        is_runtime_op ? std::vector{fusion_group.stages[0].id()} : key_of(fusion_group);
    auto known = generated_.find(key);
    std::shared_ptr<const Generated> generated =
        known == generated_.end() ? nullptr : known->second;
    if (!generated) {
      Kernels kernels = generate(fusion_group);
      std::vector<std::string> texts;
      for (Kernel &kernel : kernels.all) {
        texts.push_back(kernel.finish());
        if (std::string unsupported_reason = unsupported_reason_for(kernel);
            !unsupported_reason.empty())
          return unsupported_reason;
      }
      Generated fresh{tensors_of(fusion_group)};
      for (Kernel &kernel : kernels.all)
        fresh.launch_templates.push_back(
            launch_template_for(kernel, texts[fresh.launch_templates.size()], fusion_group));
      generated = std::make_shared<Generated>(std::move(fresh));
      if (generated->is_reusable()) generated_.emplace(std::move(key), generated);
    }
    for (const Node &stage : fusion_group.stages) placed_[stage.id()] = {{plan::Device::Vulkan}};
    placed_[fusion_group.stages.back().id()] = {{plan::Device::Vulkan}, generated, fusion_group};
    return {};
  }

  Kernels generate(const FusionGroup &fusion_group) {
    Kernels kernels{context_, target_};
    const Node &last = fusion_group.stages.back();
    auto is_empty = [](const Tensor &x) { return element_count(x.shape()) == 0; };
    if (std::ranges::all_of(last.results(), is_empty)) return kernels;
    if (last.def().traits.runtime_op) return generator_for(last)(kernels, last), std::move(kernels);
    std::vector<Region> regions(fusion_group.stages.begin(), fusion_group.stages.end());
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
                                     const FusionGroup &fusion_group) {
    SizeTable &sizes = plan_builder_.sizes;
    const Node &last = fusion_group.stages.back();
    bool is_region = last.is<ops::Stitched>();
    Tensor result = is_region ? Region(last).computed : last.result();
    Work work = is_region && kernel.counts_work ? work_of(fusion_group, false) : Work();
    plan::LaunchT launch;
    launch.label = message(kernel.method, " ", result.type(), ": ");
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
    if (is_new) shaders_.push_back(std::move(kernel.shader));
    return {std::move(launch), std::move(kernel.buffers)};
  }

  void lower(const Node &node, Steps &steps) {
    const Placed &placed = placed_.at(node.id());
    if (placed.placement.device == plan::Device::Cpu) return host_->lower_region(node, steps);
    if (placed.generated)
      add_launches(*placed.generated, placed.fusion_group, plan_builder_.buffers, steps);
  }

  void add_shaders() {
    for (const auto &code : shaders_) {
      plan::ShaderT &shader =
          *plan_builder_.plan.shaders.emplace_back(std::make_unique<plan::ShaderT>());
      shader.features = {code->features.begin(), code->features.end()};
      shader.threads = code->threads;
      shader.shared_bytes = code->shared_bytes;
      shader.subgroup_size = code->uses_matrices() ? target_.subgroup_size : 0;
    }
    context_.share_among_threads();
    in_parallel(shaders_.size(),
                [&](size_t i) { plan_builder_.plan.shaders[i]->words = shaders_[i]->to_spirv(); });
  }

  const Target &target_;
  LoweringOptions options_;
  PlanBuilder plan_builder_;
  std::unique_ptr<cpu::Lowering> host_;
  CodeContext context_;
  std::unordered_map<const void *, Placed> placed_;
  std::map<std::vector<const void *>, std::shared_ptr<const Generated>> generated_;
  std::vector<std::unique_ptr<Shader>> shaders_;
  std::unordered_map<std::string, int> shader_numbers_;
  /// Each with its source nodes.
  std::vector<std::string> unsupported_reasons_;
  bool leaves_decode_ = false;
};

} // namespace

std::optional<Executable> lower(const Graph &graph, const Target &target, const cpu::Target &host,
                                const LoweringOptions &options) {
  return Lowering(target, host, options).run(graph);
}

} // namespace sartor::codegen::gpu
