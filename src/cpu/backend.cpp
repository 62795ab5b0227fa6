#include "cpu/backend.h"

#include "base/message.h"
#include "cpu/generators.h"
#include "cpu/integer_weights.h"
#include "cpu/machine_code.h"
#include "cpu/overwriting.h"
#include "cpu/schedule.h"
#include "cpu/winograd.h"
#include "cpu/work.h"
#include "passes/roles.h"
#include "runtime/kernel_image.h"
#include "runtime/machine.h"

#include <future>

namespace sartor::cpu {
namespace {

/// Gives the name of the method, where there is a choice.
std::string_view generate_anchored(Kernel &kernel, const std::optional<WinogradPlan> &winograd) {
  const Node &anchor = kernel.region.anchor();
  if (auto reduce = anchor.as<ops::Reduce>())
    generate_reduction(kernel, *reduce);
  else if (auto cumulate = anchor.as<ops::Cumulate>())
    generate_cumulative(kernel, *cumulate);
  else if (auto softmax = anchor.as<ops::Softmax>())
    generate_softmax(kernel, *softmax);
  else if (auto log_softmax = anchor.as<ops::LogSoftmax>())
    generate_log_softmax(kernel, *log_softmax);
  else if (auto standardize = anchor.as<ops::Standardize>())
    generate_standardize(kernel, *standardize);
  else if (is_channelwise(anchor) || has_small_groups(anchor, kernel.target))
    generate_channelwise_window(kernel, anchor);
  else if (winograd)
    generate_winograd(kernel, *winograd);
  else
    generate_contractions({&kernel, 1});
  return winograd ? "winograd" : anchor.def().name;
}

std::string_view generate_chain(Chain::Kind kind, std::span<Kernel> stages) {
  if (kind == Chain::Kind::attention) return generate_attention(stages), "attention";
  if (kind == Chain::Kind::band) return generate_band(stages), "band";
  if (kind == Chain::Kind::siblings) return generate_contractions(stages), "joined_matmul";
  return generate_normed_product(stages[0], stages[1]), "normed_matmul";
}

/// The source nodes that the chain computes.
std::string origins_of(const Chain &chain) {
  std::vector<std::string> origins;
  for (const Node &stage : chain.stages)
    for (const Node &node : stage.regions()[0].nodes())
      if (role_of(node) != Role::outside && role_of(node) != Role::view &&
          !contains(origins, node.origin()))
        origins.push_back(node.origin());
  return origins.empty() ? chain.stages[0].origin() : join(origins);
}

/// Each stage's operands and its result.
std::vector<Tensor> tensors_of(const Chain &chain) {
  std::vector<Tensor> tensors;
  for (const Node &stage : chain.stages)
    tensors = joined(std::move(tensors), stage.operands(), stage.results());
  return tensors;
}

/// Equal for two chains that one kernel serves.
std::vector<const void *> key_of(const Chain &chain) {
  std::vector<const void *> key;
  for (const Node &stage : chain.stages)
    key = joined(std::move(key), structure_of(stage.regions()[0]));
  // A kernel packs constants, holds scalar ones, and takes a repeated tensor once.
  std::vector<Tensor> tensors = tensors_of(chain);
  for (const Tensor &tensor : tensors) {
    auto first_place = std::ranges::find(tensors, id_of(tensor), id_of) - tensors.begin();
    key.push_back(reinterpret_cast<const void *>(first_place)); // NOLINT(performance-no-int-to-ptr)
    std::optional<Node> producer = producer_of(tensor);
    if (producer && producer->is<ops::Constant>())
      key.push_back(element_count(tensor.shape()) == 1 ? producer->id() : &ops::Constant::def);
  }
  return key;
}

/// A launch without its buffers, so that it serves every region of the same structure.
struct Recipe {
  plan::LaunchT launch;
  /// In terms of the tensors of the chain for which it was generated.
  std::vector<KernelBuffer> buffers;
};

struct Generated {
  std::vector<Tensor> tensors;
  std::vector<Recipe> recipes = {};
};

class Lowering {
public:
  Lowering(const Target &target, const LoweringOptions &options)
      : target_(target), options_(options) {}

  Executable run(const Graph &graph) {
    plan_.features = {target_.feature};
    if (options_.chains) chains_ = find_chains(graph, target_);
    updates_ = find_updates(graph, chains_);
    schedule(graph, updates_, plan_, sizes_, buffers_,
             [&](const Node &node, Steps &steps) { lower_region(node, steps); });

    if (std::ranges::any_of(kernels_, &Code::uses_extension))
      plan_.features.push_back(target_.extension);
    mark_overwriting(graph, chains_, buffers_, plan_);
    // Packing is bound by memory, and compiling is not, so they go on side by side.
    auto constants = std::async(std::launch::async | std::launch::deferred,
                                [&] { return buffers_.write_constants(); });
    LinkedImage image = link_kernels(compile_kernels(kernels_, target_, available_cpus()), target_);
    plan_.kernel_offsets = image.kernel_offsets;

    flatbuffers::FlatBufferBuilder builder;
    builder.Finish(plan::Plan::Pack(builder, &plan_));
    return {copy_bytes({reinterpret_cast<char *>(builder.GetBufferPointer()), builder.GetSize()}),
            copy_bytes({reinterpret_cast<char *>(image.bytes.data()), image.bytes.size()}),
            constants.get()};
  }

private:
  void lower_region(const Node &stitched, Steps &steps) {
    auto chained = chains_.find(stitched.id());
    Chain chain =
        chained == chains_.end() ? Chain{Chain::Kind::single, {stitched}} : chained->second;
    if (chain.stages.empty()) return;
    std::vector<const void *> key = key_of(chain);
    if (updates_.contains(stitched.id())) {
      add_step(steps, preserving(Region(stitched), buffers_, sizes_));
      key.push_back(&updates_);
    }
    auto known = generated_.find(key);
    if (known != generated_.end()) return add_launches(known->second, chain, steps);
    Generated fresh{tensors_of(chain), generate(chain)};
    add_launches(fresh, chain, steps);
    // A fault names its own source node.
    if (std::ranges::all_of(fresh.recipes, [](const Recipe &r) { return r.launch.faults.empty(); }))
      generated_.emplace(std::move(key), std::move(fresh));
  }

  void add_launches(const Generated &generated, const Chain &chain, Steps &steps) {
    const std::vector<Tensor> &theirs = generated.tensors;
    std::vector<Tensor> ours = tensors_of(chain);
    auto own = [&](const Tensor &tensor) {
      auto place = std::ranges::find(theirs, id_of(tensor), id_of);
      return place == theirs.end() ? tensor : ours[place - theirs.begin()];
    };
    int handed = -1;
    auto number_of = [&](KernelBuffer buffer) {
      if (const auto *tensor = std::get_if<Tensor>(&buffer)) return buffers_.of(own(*tensor));
      if (const auto *handover = std::get_if<Handover>(&buffer))
        return handed < 0 ? handed = buffers_.add(TensorType{DType::uint8, {handover->bytes}})
                          : handed;
      auto &data = std::get<ConstantData>(buffer);
      for (Tensor &source : data.sources) source = own(source);
      return buffers_.add(data);
    };
    for (const Recipe &recipe : generated.recipes) {
      plan::LaunchT launch = recipe.launch;
      launch.label += origins_of(chain);
      for (const KernelBuffer &buffer : recipe.buffers) launch.buffers.push_back(number_of(buffer));
      if (launch.weights >= 0) launch.weights = launch.buffers[launch.weights];
      std::vector<int> used = launch.buffers;
      buffers_.use(used, add_step(steps, std::move(launch)));
    }
  }

  /// Gives the name of the kernel's method.
  using Fill = std::function<std::string_view(std::span<Kernel>)>;

  std::vector<Recipe> generate(const Chain &chain) {
    std::vector<Region> regions(chain.stages.begin(), chain.stages.end());
    const Region &region = regions.back();
    bool is_in_place = updates_.contains(region.stitched.id());
    std::vector<Recipe> recipes;
    auto add = [&](const Fill &fill) {
      // The launches of one region count as one in a profile.
      recipes.push_back(
          generate_kernel(regions, recipes.empty() ? work_of(chain, is_in_place) : Work(), fill));
    };
    std::string_view name = region.core ? region.core->def().name : "loop";
    if (element_count(region.computed.shape()) == 0) return recipes;
    std::optional<WinogradPlan> winograd;
    if (options_.winograd && region.core && regions.size() == 1)
      winograd = plan_winograd(region, target_);
    if (winograd && !winograd->has_constant_weights)
      add([&](auto stages) { return generate_winograd_weights(stages[0], *winograd), "winograd"; });
    if (regions.size() > 1)
      add([&](auto stages) { return generate_chain(chain.kind, stages); });
    else if (region.core && is_anchor(role_of(*region.core)))
      add([&](auto stages) { return generate_anchored(stages[0], winograd); });
    else
      for (const Piece &piece : pieces_of(region, is_in_place))
        add([&](auto stages) { return generate_loop(stages[0], piece), name; });
    if (auto op = region.core ? region.core->as<ops::Deposit>() : std::nullopt)
      add([&](auto stages) { return generate_scatter(stages[0], *op), name; });
    return recipes;
  }

  Recipe generate_kernel(const std::vector<Region> &regions, const Work &work, const Fill &fill) {
    auto code = std::make_unique<Code>(context_);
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
    for (const Fault &fault : kernel.faults) {
      plan::FaultT &entry = *step.faults.emplace_back(std::make_unique<plan::FaultT>());
      entry.origin = fault.origin;
      entry.rule = fault.rule;
      entry.limit_size = sizes_(fault.limit);
    }
    auto [entry, is_new] =
        kernel_numbers_.try_emplace(code->finish(), static_cast<int>(kernels_.size()));
    step.kernel = entry->second;
    if (is_new) kernels_.push_back(std::move(code));
    return {std::move(step), std::move(kernel.buffers)};
  }

  const Target &target_;
  LoweringOptions options_;
  Chains chains_;
  Updates updates_;
  plan::PlanT plan_;
  SizeTable sizes_{plan_};
  BufferTable buffers_{plan_, sizes_};
  CodeContext context_{target_};
  std::vector<std::unique_ptr<Code>> kernels_;
  std::unordered_map<std::string, int> kernel_numbers_;
  std::map<std::vector<const void *>, Generated> generated_;
};

} // namespace

bool has_generator(const Node &composite) {
  auto is_along_rows = [](const auto &op) {
    return op && normalize_axis(op->axis, op->x.rank()) == op->x.rank() - 1;
  };
  return composite.is<ops::Standardize>() || composite.is<ops::Decode>() ||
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
  return Lowering(target, options).run(graph);
}

} // namespace sartor::cpu
