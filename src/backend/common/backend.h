// The interface between the compiler and a back end. The compiler runs the shared passes, places
// each region on a device and builds the plan. A back end says which ops it wants, and generates
// kernels.
//
// A region is a `stitched` op: ops that the `stitch` pass has fused into one kernel (region.h). A
// runtime op is one that the runtime implements in C++. The fallback is the CPU back end, when it
// runs what a GPU cannot. See "Fusion" and "Back ends" in docs/architecture.md.
#pragma once

#include "backend/common/plan/schedule.h"
#include "passes/passes.h"
#include "passes/quantized/quantized.h"

namespace sartor::codegen {

/// A composite op is one that can be decomposed into primitives. Whether this is one for which
/// every back end has a kernel: the norms and softmaxes along the last axis, and the ops that only
/// passes build.
inline bool is_common_composite(const Node &node) {
  auto is_along_rows = [](const auto &op) {
    return op && normalize_axis(op->axis, op->x.rank()) == op->x.rank() - 1;
  };
  using namespace ops;
  return is_along_rows(node.as<Softmax>()) || is_along_rows(node.as<LogSoftmax>()) ||
         contains(std::array{&LayerNormCore::def, &RmsNormCore::def, &DequantizeLoad::def,
                             &QuantizedMatmul::def, &RoundTo::def, &Overwrite::def},
                  &node.def());
}

/// Generates one back end's kernels for one stitched graph, and adds their launches to the plan.
class Lowering {
public:
  virtual ~Lowering() = default;

  /// Called first, with the whole graph. Returns the work that its kernels will do in place.
  /// It is not called on the fallback.
  virtual Updates analyze(const Graph &graph) = 0;
  /// Why the device cannot run this region, fusion group or runtime op. Empty if it can.
  virtual std::string unsupported_reason(const Node &node) const = 0;
  /// Adds the launches for such a node, which was placed on this back end.
  virtual void lower(const Node &node, Steps &steps) = 0;
  /// Called once the plan has all its steps, if `analyze` was.
  virtual void after_scheduling(const Graph & /*graph*/) {}
  /// Called last. Compiles the kernels, and returns the host's machine code. A GPU puts its shaders
  /// into the plan instead, and returns nothing.
  virtual SharedBytes finish() = 0;
};

/// A back end, set up for one target and one set of compile options.
class Backend {
public:
  virtual ~Backend() = default;

  virtual plan::Device device() const = 0;
  /// What a runtime must have to run the plan; see `features` in plan.fbs.
  virtual std::string feature() const = 0;
  /// Equal for two targets that get the same code. It is part of the compile cache's key.
  virtual std::string target_key() const = 0;

  /// Whether it has a kernel for this composite op, which is then not decomposed.
  virtual bool keeps(const Node &composite) const = 0;
  /// Whether it has a kernel for this runtime op. Otherwise the runtime's own C++ runs on the host.
  virtual bool has_kernel_for(const Node & /*runtime_op*/) const { return false; }
  /// The integer and compressed operands that its contractions (matmuls and convolutions) take.
  virtual QuantizedKernels quantized_kernels() const = 0;
  /// Whether its contractions want float16 operands as they are, and not widened to float32.
  virtual bool multiplies_float16() const { return false; }
  /// Its own passes, which run after the shared rewrites and shortly before stitching.
  /// `narrow_operands` lets them make contractions read narrow types through `dequantize_load`. It
  /// is false when the graph must suit the fallback too.
  virtual std::vector<Pass> passes(bool narrow_operands) const = 0;
  /// Joins stitched regions that it runs as one kernel into `fusion_group` ops. The CPU, as the
  /// fallback, must have a kernel for each kind of group.
  virtual void form_fusion_groups(const Graph & /*graph*/) const {}

  /// The result refers to this back end and to `builder`, which must outlive it.
  virtual std::unique_ptr<Lowering> lowering(PlanBuilder &builder) const = 0;
};

} // namespace sartor::codegen
