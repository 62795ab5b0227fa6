#include "compiler/pipeline.h"

#include "backend/common/fusion_group.h"
#include "backend/common/plan/background_packing.h"
#include "compiler/decoding/decode_constants.h"
#include "graph/rules.h"
#include "graph/text.h"
#include "passes/fusion/roles.h"
#include "support/phase_timer.h"

namespace sartor {
namespace {

using codegen::Backend;
using codegen::Lowering;

/// With `suits_fallback`, the graph keeps only ops that the fallback back end can lower too.
std::vector<Pass> pipeline_passes(const Backends &backends, int optimize, bool suits_fallback) {
  const std::shared_ptr<const Backend> &device = backends.device;
  auto keeps = [backends, suits_fallback](const Node &op) {
    return backends.device->keeps(op) && (!suits_fallback || backends.fallback->keeps(op));
  };
  std::vector<Pass> passes;
  auto add = [&](std::string_view name, std::function<void(const Graph &)> run) {
    passes.push_back({name, std::move(run)});
  };
  bool optimizes = optimize > 0, rounds_operands = device->multiplies_float16() && !suits_fallback;
  if (optimizes) add("decode-constants", decode_constants);
  add("widen-float16", [=](const Graph &graph) {
    widen_float16(graph, rounds_operands ? is_contraction_layer : nullptr);
  });
  if (optimizes)
    add("form-recurrence-cores", [=](const Graph &graph) { form_recurrence_cores(graph, keeps); });
  if (optimizes && !suits_fallback)
    add("prepare-quantized",
        [=](const Graph &graph) { prepare_quantized(graph, device->quantized_kernels(), keeps); });
  add("decompose", [=](const Graph &graph) { decompose(graph, keeps); });
  add("simplify", simplify);
  if (optimizes) {
    add("recognize", [=](const Graph &graph) {
      recognize(graph);
      decompose(graph, keeps);
    });
    add("prepare-attention", prepare_attention);
  }
  add("channels-last", keep_channels_last);
  if (optimizes) {
    add("slice-pushdown", push_slices_down);
    add("extend-epilogues", extend_epilogues);
    add("fold-channel-scales", fold_channel_scales);
    add("split-tall-sums", split_tall_sums);
    add("share-pads", share_pads);
  }
  passes = joined(std::move(passes), device->passes(!suits_fallback));
  add("pad-shallow-convolutions", pad_shallow_convolutions);
  add("form-quantized-matmuls", form_quantized_matmuls);
  add("stitch", [=](const Graph &graph) { stitch(graph, optimizes); });
  if (optimizes)
    add("fusion-groups", [=](const Graph &graph) { device->form_fusion_groups(graph); });
  return passes;
}

void run_passes(const Graph &graph, const std::vector<Pass> &passes) {
  // Debian's LLVM has no assertions, so the tests set this.
  bool verifies = std::getenv("SARTOR_VERIFY") != nullptr;
  for (const Pass &pass : passes) {
    in_phase(pass.name, [&] { pass.run(graph); });
    if (verifies) in_context(message("internal error after ", pass.name), [&] { verify(graph); });
  }
}

/// Decides on which device each region and each runtime op runs.
class Placer {
public:
  Placer(const Backends &backends, const Lowering &lowering)
      : backends_(backends), lowering_(lowering) {}

  void place(const Block &block) {
    for (const Node &node : block.nodes()) {
      if (node.def().traits.runtime_op && !backends_.device->has_kernel_for(node))
        placements[node.id()] = {plan::Device::Cpu, host_reason(node)};
      else if (node.def().traits.runtime_op || is_kernel(node))
        place_kernel(node);
      else
        for (const Block &inner : node.regions()) place(inner);
    }
  }

  std::unordered_map<const void *, codegen::Placement> placements;
  /// For each node that falls back to the CPU: its source location and the reason.
  std::vector<std::string> fallbacks;
  /// False if such a node holds an op in a form that only the device has a kernel for.
  bool suits_fallback = true;

private:
  /// Lists and the like always stay on the host, so only ops that copy whole tensors get a reason.
  std::string host_reason(const Node &node) const {
    bool copies = node.is<ops::RunDelegate>() || node.is<ops::SumOverRanks>();
    return copies && backends_.fallback ? message(node.def().name, " works on the host's memory")
                                        : "";
  }

  void place_kernel(const Node &node) {
    std::string reason = lowering_.unsupported_reason(node);
    placements[node.id()] = {reason.empty() ? backends_.device->device() : plan::Device::Cpu,
                             reason};
    if (reason.empty()) return;
    fallbacks.push_back(message(join(source_locs_of(codegen::FusionGroup(node))), ": ", reason));
    if (needs_device(node)) suits_fallback = false;
  }

  bool needs_device(const Node &node) const {
    for (const Block &body : node.regions())
      for (const Node &op : body.nodes())
        if (needs_device(op)) return true;
    return node.is<ops::DequantizeLoad>() || node.is<ops::QuantizedMatmul>() ||
           (node.def().traits.composite && !backends_.fallback->keeps(node));
  }

  const Backends &backends_;
  const Lowering &lowering_;
};

/// Empty if a region must fall back to the CPU, which cannot lower it as it stands.
std::optional<Executable> lower_stitched(const Graph &graph, const Backends &backends,
                                         bool allows_fallback, std::string *kernel_ir,
                                         bool compiles_kernels) {
  PhaseTimer timer("plan");
  codegen::PlanBuilder builder;
  builder.kernel_ir = kernel_ir;
  builder.compiles_kernels = compiles_kernels;
  if (kernel_ir) kernel_ir->clear();
  builder.plan.features = {backends.device->feature()};
  std::unique_ptr<Lowering> own = backends.device->lowering(builder);
  std::unique_ptr<Lowering> fallback =
      backends.fallback ? backends.fallback->lowering(builder) : nullptr;
  Lowering &host = fallback ? *fallback : *own;

  codegen::Updates updates = own->analyze(graph);
  Placer placer(backends, *own);
  placer.place(body_of(graph));
  if (!placer.suits_fallback) return std::nullopt;
  if (!allows_fallback && !placer.fallbacks.empty())
    fail("expected a graph that the GPU runs whole, since the CPU fallback is off, got ",
         placer.fallbacks.size(), " parts that it cannot:\n  ", join(placer.fallbacks, "\n  "));

  auto placement = [&](const Node &node) { return placer.placements.at(node.id()); };
  auto lower = [&](const Node &node, codegen::Steps &steps) {
    PhaseTimer generating("generate-kernels");
    (placement(node).device == plan::Device::Cpu ? host : *own).lower(node, steps);
  };
  schedule(graph, {backends.device->device(), placement, lower, updates}, builder);
  own->after_scheduling(graph);

  codegen::BackgroundPacking packing(builder.buffers.packer());
  if (fallback && compiles_kernels) own->finish();
  SharedBytes image = compiles_kernels ? host.finish() : SharedBytes();
  SharedBytes plan = compiles_kernels ? builder.packed() : SharedBytes();
  own.reset();
  fallback.reset();
  auto [block, weights] = in_phase("wait-for-packing", [&] { return packing.finish(); });
  return Executable{plan, image, block, weights};
}

} // namespace

std::vector<Pass> passes_for(const Backends &backends, int optimize) {
  return pipeline_passes(backends, optimize, false);
}

Executable build_executable(const Graph &graph, const Backends &backends, int optimize,
                            bool allows_fallback, std::string *kernel_ir, bool compiles_kernels) {
  auto attempt = [&](const Graph &own, bool suits_fallback) {
    run_passes(own, pipeline_passes(backends, optimize, suits_fallback));
    return lower_stitched(own, backends, allows_fallback, kernel_ir, compiles_kernels);
  };
  std::optional<Executable> executable =
      attempt(backends.fallback ? copy_graph(graph) : graph, false);
  return executable ? *executable : attempt(graph, true).value();
}

} // namespace sartor
