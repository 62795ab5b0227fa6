// The cost model that chooses between direct convolution and Winograd's two sizes of patch.
#include "backend/cpu/conv/winograd.h"

#include "backend/cpu/conv/winograd_guards.h"
#include "backend/cpu/conv/winograd_transforms.h"
#include "backend/cpu/gemm/weights.h"
#include "graph/rules.h"
#include "passes/layout/windows.h"
#include "support/integer.h"
#include "support/shape/polynomial.h"

namespace sartor::codegen::cpu {
namespace {

// Results must not depend on the thread count, so the model always assumes two threads.
constexpr double assumed_threads = 2;
constexpr int64_t assumed_image_side = 32;
constexpr int64_t assumed_training_batch = 16;
// One core's bandwidth for cold weights, and for weights that it reads again from the shared cache.
constexpr double memory_bytes_per_cycle = 5;
constexpr double shared_cache_bytes_per_cycle = 9;
constexpr double cycles_per_transformed_vector = 4, cycles_per_packed_vector = 2;
// Winograd must win by this factor, since it enlarges the weights and loses precision.
constexpr double min_gain = 1.1;
// The speed of GEMM on int16 and on bytes, relative to float32.
constexpr double gain_of_pairs = 1.45, gain_of_bytes = 1.8;
constexpr int64_t small_block_patches = 16;
constexpr int64_t min_streaming_block_patches = 24;

struct Layer {
  int64_t images, height, width, channels, filters;
  bool has_constant_weights;
  const Target &target;
  /// KR, the channels that one lane holds: 2 for integers.
  int64_t kr = 1;
  /// The speed of GEMM relative to float32, if KR is above 1.
  double gain = gain_of_pairs;

  int64_t patches(int outputs) const {
    return images * ceil_divide(height, outputs) * ceil_divide(width, outputs);
  }
  int64_t weight_bytes(int64_t points) const { return points * channels * filters * 4 / kr; }
  bool weights_stay(int64_t points) const {
    return weight_bytes(points) <= target.cache_bytes * 5 / 8;
  }

  int64_t max_block_patches(int64_t points) const {
    if (weights_stay(points)) return small_block_patches;
    return std::max(target.cache_bytes * 7 / 8 / (points * channels * 4 / kr),
                    min_streaming_block_patches);
  }

  /// The cycles on one thread. Threads divide the blocks, or else the filters.
  double gemm_cycles(int64_t points, int64_t rows, int64_t blocks) const {
    int lanes = target.lanes(DType::float32);
    auto multiplies = static_cast<double>(points * rows * channels * ceil_divide(filters, lanes));
    if (kr > 1) multiplies /= gain;
    auto bytes = static_cast<double>(weight_bytes(points));
    double readings = static_cast<double>(blocks) / assumed_threads;
    double waiting = bytes * std::min(readings, 1.0) / memory_bytes_per_cycle;
    if (!weights_stay(points))
      waiting += bytes * std::max(readings - 1, 0.0) / shared_cache_bytes_per_cycle;
    return std::max(multiplies / 2 / assumed_threads, waiting);
  }

  double winograd_cycles(int outputs) const {
    int64_t points = int64_t{outputs + 2} * (outputs + 2);
    int64_t blocks = ceil_divide(patches(outputs), max_block_patches(points));
    int lanes = target.lanes(DType::float32);
    // Threads that share a block each transform its data.
    double vectors = static_cast<double>(ceil_divide(channels, lanes * kr)) *
                         (blocks == 1 ? assumed_threads : 1) +
                     static_cast<double>(ceil_divide(filters, lanes));
    double writing = has_constant_weights
                         ? 0
                         : static_cast<double>(weight_bytes(9 + points)) / memory_bytes_per_cycle;
    return gemm_cycles(points, patches(outputs), blocks) + writing / assumed_threads +
           static_cast<double>(points * patches(outputs)) * vectors *
               cycles_per_transformed_vector / assumed_threads;
  }

  double direct_cycles() const { return gemm_cycles(9, images * height * width, 1); }

  /// The cycles of direct convolution with an entry that has a `WholeTile`.
  double direct_cycles_with(const Microkernel &entry) const {
    Layer packed = *this;
    packed.kr = entry.kr;
    packed.gain = entry.whole_tile.value().gain;
    // Each row of data is gathered from nine taps, and then rounded.
    auto vectors = static_cast<double>(9 * images * height * width *
                                       ceil_divide(channels, target.lanes(DType::float32)));
    return packed.direct_cycles() + vectors * cycles_per_packed_vector / assumed_threads;
  }
};

Layer layer_of(const Node &node, bool is_constant, const Target &target) {
  auto size_or = [shape = node.result().shape()](size_t axis, int64_t assumed) {
    constexpr int64_t ample = 4096;
    return shape[axis].is_constant() ? std::min(shape[axis].value(), ample) : assumed;
  };
  Tensor weights = node.operands()[1];
  // Non-constant weights are assumed to be in training, which uses batches.
  return {size_or(0, is_constant ? 1 : assumed_training_batch),
          size_or(1, assumed_image_side),
          size_or(2, assumed_image_side),
          weights.dim(1).value(),
          weights.dim(0).value(),
          is_constant,
          target};
}

/// The largest side of a patch at which int32 still holds the scaled sums of int16 data; 0 if none.
int largest_integer_patch(const Node &convolution, const Target &target) {
  std::optional<ops::DequantizeLoad> data = dequantization_of(convolution, 0),
                                     weights = dequantization_of(convolution, 1);
  if (!data || !weights || data->x.dtype() != DType::int16 || weights->x.dtype() != DType::int8 ||
      convolution.operands()[1].dim(1) % (int64_t{2} * target.lanes(DType::int32)) != 0)
    return 0;
  for (int outputs : {4, 2})
    if (weights->sum_bits + WinogradTransforms(outputs, true).lost_bits() <= 32) return outputs;
  return 0;
}

} // namespace

bool is_plain_3x3(const Node &node) {
  auto op = node.as<ops::Convolve>();
  return op && op->groups == 1 && op->x.rank() == 4 && kernel_of(op->weights) == Ints{3, 3} &&
         op->strides == Ints{1, 1} && op->dilations == Ints{1, 1} && !is_shallow_convolution(node);
}

bool gains_from_integer_winograd(const Node &node, const Target &target) {
  // With VNNI or dotprod, direct convolution on bytes is as fast.
  const Microkernel *bytes = byte_microkernel(target);
  if (!is_plain_3x3(node) || (bytes && !bytes->saturates)) return false;
  Layer layer = layer_of(node, true, target);
  double on_bytes = layer.direct_cycles() / gain_of_bytes;
  layer.kr = select_microkernel({DType::int16, DType::int32}, target).kr;
  return layer.channels % (layer.kr * target.lanes(DType::int32)) == 0 &&
         std::min(layer.winograd_cycles(2), layer.winograd_cycles(4)) * min_gain < on_bytes;
}

std::optional<WinogradPlan> plan_winograd(const Region &region, const Target &target,
                                          bool may_round) {
  if (!is_plain_3x3(region.fusion_root())) return std::nullopt;
  auto op = ops::Convolve::read(region.fusion_root().args());
  int largest =
      op.x.dtype() == DType::float32 ? 4 : largest_integer_patch(region.fusion_root(), target);
  if (largest == 0) return std::nullopt;
  const Shape &shape = region.computed.shape();
  Weights weights = convolution_weights(region, op);
  bool is_constant = can_pack_ahead(region, weights);
  Layer layer = layer_of(region.fusion_root(), is_constant, target);
  DType data_type = is_integer(op.x.dtype()) ? DType::int16 : DType::float32;
  const Microkernel *rounding = may_round && is_constant && data_type == DType::float32
                                    ? rounding_microkernel(layer.channels, layer.filters, target)
                                    : nullptr;
  // Only int16 is accurate enough for the transforms, which amplify its rounding.
  if (rounding && rounding->packing.value().dtype != DType::int16) rounding = nullptr;
  const Microkernel &microkernel =
      rounding ? *rounding : select_microkernel({data_type, op.x.dtype()}, target);
  layer.kr = microkernel.kr;
  int outputs = layer.winograd_cycles(4) < layer.winograd_cycles(2) ? largest : 2;
  const Microkernel *direct = may_round && data_type == DType::float32
                                  ? rounding_microkernel(weights.k(), layer.filters, target)
                                  : nullptr;
  double direct_cycles =
      direct && direct->whole_tile ? layer.direct_cycles_with(*direct) : layer.direct_cycles();
  if (layer.winograd_cycles(outputs) * min_gain > direct_cycles) return std::nullopt;
  if (is_constant && data_type == DType::float32 &&
      !are_safe_filters(match<ops::Constant>(region.resolve(op.weights).first).value().value,
                        weights.view))
    return std::nullopt;

  Dim rows = ceil_divide(shape[1], outputs);
  Dim columns = ceil_divide(shape[2], outputs);
  Dim patches = abbreviated(shape[0] * rows * columns);
  int64_t max_patches = layer.max_block_patches(int64_t{outputs + 2} * (outputs + 2));
  Dim blocks = Dim::max(ceil_divide(patches, max_patches), 1);
  // Use one block or an even number, so that two threads get equal work.
  blocks = Dim::min(round_up(blocks, 2), blocks * 2 - 1);
  return WinogradPlan{outputs,
                      rows,
                      columns,
                      patches,
                      blocks,
                      &microkernel,
                      TileShape::fitted(target, DType::float32, ceil_divide(patches, blocks),
                                        shape[3], microkernel.limits),
                      is_constant};
}

} // namespace sartor::codegen::cpu
