#include "backend/cpu/backend.h"

#include "backend/common/plan/launches.h"
#include "backend/common/plan/work.h"
#include "backend/cpu/attention/attention.h"
#include "backend/cpu/conv/winograd.h"
#include "backend/cpu/fusion_groups.h"
#include "backend/cpu/gemm/compressed/int8_gemm.h"
#include "backend/cpu/gemm/compressed/tables.h"
#include "backend/cpu/gemm/compressed/weights.h"
#include "backend/cpu/gemm/integer/activation_panels.h"
#include "backend/cpu/gemm/integer/constant_weights.h"
#include "backend/cpu/gemm/rounded/rounded_output.h"
#include "backend/cpu/gemm/rounded/rounded_tensors.h"
#include "backend/cpu/generators.h"
#include "backend/cpu/in_place/overwriting.h"
#include "backend/cpu/in_place/updates.h"
#include "backend/cpu/kernel_set.h"
#include "backend/cpu/recurrent/recurrent.h"
#include "backend/cpu/special_cases.h"
#include "passes/fusion/roles.h"
#include "passes/layout/appends.h"
#include "passes/quantized/narrow_cache.h"
#include "runtime/device/cpu/kernel_image.h"
#include "support/message.h"

namespace sartor::codegen::cpu {
namespace {

/// Picks the generator for a region's fusion root. Gives the name that profiles show for the
/// kernel.
std::string_view generate_from_root(Kernel &kernel, const std::optional<WinogradPlan> &winograd) {
  const Node &root = kernel.region.fusion_root();
  if (auto prefix_scan = root.as<ops::PrefixScan>())
    generate_cumulative(kernel, *prefix_scan);
  else if (auto softmax = root.as<ops::Softmax>())
    generate_softmax(kernel, *softmax);
  else if (auto log_softmax = root.as<ops::LogSoftmax>())
    generate_log_softmax(kernel, *log_softmax);
  else if (auto layer_norm_core = root.as<ops::LayerNormCore>())
    generate_layer_norm(kernel, *layer_norm_core);
  else if (auto rms_norm_core = root.as<ops::RmsNormCore>())
    generate_rms_norm(kernel, *rms_norm_core);
  else if (is_separable_pool(root, kernel.target))
    generate_separable_pool(kernel, root);
  else if (is_depthwise(root) || has_small_groups(root, kernel.target))
    generate_depthwise_window(kernel, root);
  else if (winograd)
    generate_winograd(kernel, *winograd);
  else
    generate_contractions({&kernel, 1});
  return winograd ? "winograd" : root.def().name;
}

void generate_fusion_group(FusionGroup::Kind kind, std::span<Kernel> stages) {
  if (kind == FusionGroup::Kind::attention) return generate_staged_attention(stages);
  if (kind == FusionGroup::Kind::depth_first) return generate_depth_first(stages);
  if (kind == FusionGroup::Kind::joined_matmul) return generate_contractions(stages);
  if (kind == FusionGroup::Kind::joined_loop) return generate_joined_loop(stages);
  generate_normed_matmul(stages[0], stages[1]);
}

std::unique_ptr<plan::RowSplitT> stored_row_split(const RowSplit &split, SizeTable &sizes) {
  auto stored = std::make_unique<plan::RowSplitT>();
  stored->rows_size = sizes(split.rows);
  stored->blocks_size = sizes(split.blocks);
  stored->panels_size = sizes(split.panels);
  stored->min_tile_rows = split.tile_rows.min;
  stored->max_tile_rows = split.tile_rows.max;
  stored->row_setup_cost = split.row_setup_cost;
  stored->tile_setup_cost = split.tile_setup_cost;
  return stored;
}

/// Whether some matmul has weights that `quantize_activations` multiplies by int8.
bool has_int8_gemm_weights(const Block &block) {
  return std::ranges::any_of(block.nodes(), [](const Node &node) {
    if (as_matmul(node) && has_compressed_floats(node))
      return suits_int8_gemm(dequantization_of(node, 1).value());
    return std::ranges::any_of(node.regions(), has_int8_gemm_weights);
  });
}

struct CpuOptions {
  bool optimizes, winograd, quantize_activations, is_fast;
};

class CpuLowering : public Lowering {
public:
  CpuLowering(const Target &target, const CpuOptions &options, PlanBuilder &builder)
      : target_(target), options_(options), builder_(builder) {}

  Updates analyze(const Graph &graph) override {
    if (options_.is_fast && options_.optimizes) rounded_tensors_ = RoundedTensors(graph, target_);
    rounds_attention_ = options_.quantize_activations && has_int8_gemm_weights(body_of(graph));
    return updates_ = find_updates(graph);
  }

  std::string unsupported_reason(const Node & /*node*/) const override { return {}; }

  void after_scheduling(const Graph &graph) override {
    mark_overwriting(graph, buffers_, builder_.plan);
  }

  SharedBytes finish() override {
    std::vector<std::string> &features = builder_.plan.features;
    if (!kernels_.empty()) used_features_.add(target_.baseline());
    for (const std::string &name : used_features_.names())
      if (!contains(features, name)) features.push_back(name);
    LinkedImage image = kernels_.finish(target_);
    builder_.plan.kernel_offsets = image.kernel_offsets;
    return copy_bytes({reinterpret_cast<char *>(image.bytes.data()), image.bytes.size()});
  }

  void lower(const Node &node, Steps &steps) override {
    FusionGroup group(node);
    std::vector<const void *> key = key_of(group);
    if (updates_.partial.contains(node.id())) {
      prepare_update(Region(node), updates_, builder_, steps);
      key.push_back(&updates_);
    }
    may_round_ = options_.is_fast ? std::ranges::none_of(group.stages, has_integer_weights)
                                  : rounds_attention_ && attends_to_narrow_keys(group.stages[0]);
    std::optional<WinogradPlan> winograd = winograd_for(group);
    // Those choices rest on the weights' values, which the key leaves out.
    if (may_round_) key.push_back(&options_);
    if (winograd) key.push_back(&ops::Convolve::def);
    if (rounded_tensors_.is_reader(group.stages.front())) key.push_back(&rounded_tensors_);
    std::vector<Tensor> borrowed;
    if (const auto *reader = rounded_tensors_.reader_of(group.stages.back())) {
      key = joined(std::move(key), structure_of(reader->stitched.regions()[0]));
      // A reused kernel could not tell a constant's two roles apart.
      if (std::ranges::count(tensors_of(group), id_of(reader->constant), id_of) > 0)
        key.push_back(node.id());
      borrowed.push_back(reader->constant);
    }
    auto known = generated_.find(key);
    if (known != generated_.end())
      return add_launches(known->second, node, buffers_, steps, borrowed);
    Generated fresh{joined(tensors_of(group), borrowed), generate(group, winograd)};
    add_launches(fresh, node, buffers_, steps, borrowed);
    if (fresh.is_reusable()) generated_.emplace(std::move(key), std::move(fresh));
  }

private:
  /// Emits a kernel's body, and gives the name that profiles show for it.
  using Fill = std::function<std::string_view(std::span<Kernel>)>;

  std::optional<WinogradPlan> winograd_for(const FusionGroup &group) const {
    if (!options_.optimizes || !options_.winograd || group.stages.size() > 1 ||
        std::ranges::none_of(group.stages[0].regions()[0].nodes(), is_plain_3x3))
      return std::nullopt;
    Region region(group.stages[0]);
    if (element_count(region.computed.shape()) == 0) return std::nullopt;
    return plan_winograd(region, target_, may_round_);
  }

  std::vector<LaunchTemplate> generate(const FusionGroup &group,
                                       const std::optional<WinogradPlan> &winograd) {
    std::vector<Region> regions(group.stages.begin(), group.stages.end());
    const Region &region = regions.back();
    bool is_in_place = updates_.partial.contains(region.stitched.id());
    std::vector<LaunchTemplate> launches;
    auto add = [&](const Fill &fill) {
      // The launches of one region count as one in a profile.
      launches.push_back(
          generate_kernel(regions, launches.empty() ? work_of(group, is_in_place) : Work(), fill));
    };
    std::string_view name = region.root ? region.root->def().name : "loop";
    if (element_count(region.computed.shape()) == 0) return launches;
    if (winograd && !winograd->has_constant_weights)
      add([&](auto stages) { return generate_winograd_weights(stages[0], *winograd), "winograd"; });
    if (auto op = region.root_as<ops::PrefixScan>(); op && scan_blocks(*op, target_) != 1)
      add([&](auto stages) { return generate_block_totals(stages[0], *op), name; });
    if (auto op = region.root_as<ops::Reduce>()) {
      bool is_split = false;
      add([&](auto stages) { return is_split = generate_reduction(stages[0], *op), name; });
      if (is_split)
        add([&](auto stages) { return generate_reduction_merging(stages[0], *op), name; });
      return launches;
    }
    if (regions.size() > 1)
      add([&](auto stages) { return generate_fusion_group(group.kind, stages), group.name(); });
    else if (region.root_as<ops::AttentionCore>())
      for (auto generate : attention_generators(region, target_))
        add([&](auto stages) { return generate(stages[0]), "attention"; });
    else if (region.root && is_recurrence(*region.root))
      for (auto generate : recurrence_generators(region, target_))
        add([&](auto stages) { return generate(stages[0]), name; });
    else if (region.root && is_fusion_root(role_of(*region.root)))
      add([&](auto stages) { return generate_from_root(stages[0], winograd); });
    else if (rounded_tensors_.reader_of(region.stitched))
      add([&](auto stages) { return generate_rounded_loop(stages[0]), name; });
    else
      for (const Piece &piece : pieces_of(region, is_in_place))
        add([&](auto stages) { return generate_loop(stages[0], piece), name; });
    if (auto op = region.root ? region.root->as<ops::ScatterUpdate>() : std::nullopt)
      add([&](auto stages) { return generate_scatter(stages[0], *op), name; });
    return launches;
  }

  LaunchTemplate generate_kernel(const std::vector<Region> &regions, const Work &work,
                                 const Fill &fill) {
    auto code = std::make_unique<Code>(context_, target_);
    KernelParts kernel;
    std::vector<Kernel> stages;
    stages.reserve(regions.size());
    for (const Region &region : regions) stages.emplace_back(*code, target_, region, kernel);
    kernel.quantizes_activations = options_.quantize_activations;
    kernel.may_round = may_round_;
    kernel.rounded_tensors = &rounded_tensors_;
    const Tensor &result = regions.back().computed;
    bool stores_int16 = rounded_tensors_.reader_of(regions.back().stitched) != nullptr;
    plan::LaunchT step;
    step.info =
        kernel_info(fill(stages), {stores_int16 ? DType::int16 : result.dtype(), result.shape()});
    if (kernel.arithmetic) step.info->arithmetic = dtype_name(*kernel.arithmetic);
    step.argument_sizes = sizes_(code->size_arguments());
    step.tiles_size = sizes_(kernel.tiles * Dim::min(element_count(result.shape()), 1));
    step.scratch_size = sizes_(kernel.scratch_bytes + scratch_header_bytes);
    step.cost_size = sizes_(kernel.cycles);
    step.operations_size = sizes_(work.operations);
    step.traffic_size = sizes_(work.traffic);
    step.weights = kernel.weights;
    step.weight_parts = kernel.weight_parts;
    if (kernel.row_split) step.row_split = stored_row_split(*kernel.row_split, sizes_);
    add_run_errors(kernel.run_errors, sizes_, step);
    code->finish();
    used_features_.add(code->used_extensions);
    if (builder_.compiles_kernels) step.kernel = kernels_.add(std::move(code));
    return {std::move(step), std::move(kernel.buffers)};
  }

  const Target &target_;
  CpuOptions options_;
  /// Whether the kernels of the node that is being lowered may round operands to 16 bits.
  bool may_round_ = false;
  /// Beside int8 activations and a narrow cache, attention in int16 adds no error of note.
  bool rounds_attention_ = false;
  Updates updates_;
  RoundedTensors rounded_tensors_;
  PlanBuilder &builder_;
  SizeTable &sizes_ = builder_.sizes;
  BufferTable &buffers_ = builder_.buffers;
  CodeContext context_;
  /// Its threads use `context_`, so it is destroyed first.
  KernelSet kernels_{context_, builder_.kernel_ir};
  Features used_features_;
  std::map<std::vector<const void *>, Generated> generated_;
};

class CpuBackend : public Backend {
public:
  CpuBackend(Target target, const CpuOptions &options)
      : target_(std::move(target)), options_(options) {}

  plan::Device device() const override { return plan::Device::Cpu; }
  std::string feature() const override { return feature_name(target_.baseline()); }
  std::string target_key() const override {
    std::string key = message(target_.name, " ", target_.weight_streams);
    for (const std::string &extension : target_.extensions().names()) key += extension;
    return key;
  }

  bool keeps(const Node &composite) const override {
    return is_common_composite(composite) ||
           (options_.optimizes &&
            (has_attention_kernel(composite) || has_recurrence_kernel(composite, target_)));
  }

  QuantizedKernels quantized_kernels() const override {
    auto data_type = [target = target_, winograd = options_.winograd](const Node &contraction,
                                                                      const ConstantMatrix &weights,
                                                                      bool may_take_bytes) {
      bool prefers_winograd =
          may_take_bytes && winograd && gains_from_integer_winograd(contraction, target);
      return integer_data_type(contraction, weights, may_take_bytes && !prefers_winograd, target);
    };
    auto expands_weights = [winograd = options_.winograd](const Node &contraction) {
      auto op = contraction.as<ops::Convolve>();
      return !op || (op->groups == 1 && !(winograd && is_plain_3x3(contraction)));
    };
    return {target_.bytes(), data_type, expands_weights, integer_activation_type(target_)};
  }

  std::vector<Pass> passes(bool narrow_operands) const override {
    if (!options_.optimizes || !narrow_operands) return {};
    return {{"pack-tables",
             [target = target_, options = options_](const Graph &graph) {
               pack_tables(graph, target, options.quantize_activations);
             }},
            {"recognize-attention",
             [](const Graph &graph) { recognize_attention(graph, has_attention_kernel); }},
            {"read-narrow-cache", read_narrow_cache},
            {"branch-on-batch",
             [target = target_](const Graph &graph) { branch_on_batch(graph, target); }},
            {"narrow-activations",
             [kernels = quantized_kernels()](const Graph &graph) {
               pass_narrow_activations(graph, kernels);
             }},
            {"special-cases", rewrite_special_cases},
            {"lay-out-appends", lay_out_appends}};
  }

  void form_fusion_groups(const Graph &graph) const override {
    cpu::form_fusion_groups(graph, target_);
  }

  std::unique_ptr<Lowering> lowering(PlanBuilder &builder) const override {
    return std::make_unique<CpuLowering>(target_, options_, builder);
  }

private:
  Target target_;
  CpuOptions options_;
};

} // namespace

std::vector<Target> targets_for(const CompileOptions &options) {
  if (!options.cpus.empty() && options.cpu != "native") fail("expected `cpu` or `cpus`, got both");
  std::vector<Target> targets;
  for (const std::string &name : options.cpus.empty() ? std::vector{options.cpu} : options.cpus) {
    Target target = find_target(name);
    auto same = std::ranges::find(targets, target.name, &Target::name);
    // A name promises code for every such CPU, where "native" may ask for more.
    if (same == targets.end())
      targets.push_back(target);
    else if (name != "native")
      *same = target;
  }
  std::ranges::stable_sort(targets, std::greater(), [](const Target &target) {
    return std::pair{target.vector_bytes, target.extensions().names().size()};
  });
  return targets;
}

std::shared_ptr<const Backend> make_backend(const Target &target, const CompileOptions &options) {
  bool is_fast = options.precision == "fast";
  return std::make_shared<CpuBackend>(target,
                                      CpuOptions{options.optimize > 0, options.winograd,
                                                 options.quantize_activations || is_fast, is_fast});
}

} // namespace sartor::codegen::cpu
