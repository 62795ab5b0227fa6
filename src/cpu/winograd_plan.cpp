// The cost model that chooses between direct convolution and Winograd's two sizes of patch.
#include "cpu/winograd.h"

#include "base/integer.h"
#include "base/polynomial.h"
#include "cpu/weights.h"
#include "graph/rules.h"
#include "passes/windows.h"

namespace sartor::cpu {
namespace {

// The choice must not depend on the threads, so it is made for two.
constexpr double assumed_threads = 2;
constexpr int64_t assumed_image_side = 32;
constexpr int64_t assumed_training_batch = 16;
// For one core: cold weights, and those that it reads again from the shared cache.
constexpr double memory_bytes_per_cycle = 5;
constexpr double shared_cache_bytes_per_cycle = 9;
constexpr double cycles_per_transformed_vector = 4;
// The gain must be clear, since the weights grow and digits are lost.
constexpr double least_gain = 1.1;
constexpr int64_t small_block_patches = 16;
constexpr int64_t least_streaming_block_patches = 24;

struct Layer {
  int64_t images, height, width, channels, filters;
  bool has_constant_weights;
  const Target &target;

  int64_t patches(int outputs) const {
    return images * ceil_divide(height, outputs) * ceil_divide(width, outputs);
  }
  int64_t weight_bytes(int64_t points) const { return points * channels * filters * 4; }
  bool weights_stay(int64_t points) const {
    return weight_bytes(points) <= target.cache_bytes * 5 / 8;
  }

  int64_t most_block_patches(int64_t points) const {
    if (weights_stay(points)) return small_block_patches;
    return std::max(target.cache_bytes * 7 / 8 / (points * channels * 4),
                    least_streaming_block_patches);
  }

  /// On one of the threads, which share out the blocks, or else the filters.
  double product_cycles(int64_t points, int64_t rows, int64_t blocks) const {
    int lanes = target.lanes(DType::float32);
    auto multiplies = static_cast<double>(points * rows * channels * ceil_divide(filters, lanes));
    auto bytes = static_cast<double>(weight_bytes(points));
    double readings = static_cast<double>(blocks) / assumed_threads;
    double waiting = bytes * std::min(readings, 1.0) / memory_bytes_per_cycle;
    if (!weights_stay(points))
      waiting += bytes * std::max(readings - 1, 0.0) / shared_cache_bytes_per_cycle;
    return std::max(multiplies / 2 / assumed_threads, waiting);
  }

  double winograd_cycles(int outputs) const {
    int64_t points = int64_t{outputs + 2} * (outputs + 2);
    int64_t blocks = ceil_divide(patches(outputs), most_block_patches(points));
    int lanes = target.lanes(DType::float32);
    // Threads that share a block each transform its data.
    double vectors =
        static_cast<double>(ceil_divide(channels, lanes)) * (blocks == 1 ? assumed_threads : 1) +
        static_cast<double>(ceil_divide(filters, lanes));
    double writing = has_constant_weights
                         ? 0
                         : static_cast<double>(weight_bytes(9 + points)) / memory_bytes_per_cycle;
    return product_cycles(points, patches(outputs), blocks) + writing / assumed_threads +
           static_cast<double>(points * patches(outputs)) * vectors *
               cycles_per_transformed_vector / assumed_threads;
  }
};

bool is_plain_3x3(const Region &region, const ops::Convolve &op) {
  return op.x.dtype() == DType::float32 && op.groups == 1 && op.x.rank() == 4 &&
         kernel_of(op.weights) == Ints{3, 3} && op.strides == Ints{1, 1} &&
         op.dilations == Ints{1, 1} && !is_shallow_convolution(region.anchor());
}

} // namespace

std::optional<WinogradPlan> plan_winograd(const Region &region, const Target &target) {
  auto op = region.anchor().as<ops::Convolve>();
  if (!op || !is_plain_3x3(region, *op)) return std::nullopt;
  const Shape &shape = region.computed.shape();
  auto size_or = [](const Dim &size, int64_t assumed) {
    constexpr int64_t ample = 4096;
    return size.is_constant() ? std::min(size.value(), ample) : assumed;
  };
  bool is_constant = can_pack_ahead(region, convolution_weights(region, *op));
  // Weights that change are being trained, and that is done in batches.
  Layer layer{size_or(shape[0], is_constant ? 1 : assumed_training_batch),
              size_or(shape[1], assumed_image_side),
              size_or(shape[2], assumed_image_side),
              op->weights.dim(1).value(),
              op->weights.dim(0).value(),
              is_constant,
              target};
  int outputs = layer.winograd_cycles(4) < layer.winograd_cycles(2) ? 4 : 2;
  double direct = layer.product_cycles(9, layer.images * layer.height * layer.width, 1);
  if (layer.winograd_cycles(outputs) * least_gain > direct) return std::nullopt;

  Dim rows = ceil_divide(shape[1], outputs);
  Dim columns = ceil_divide(shape[2], outputs);
  Dim patches = abbreviated(shape[0] * rows * columns);
  int64_t most = layer.most_block_patches(int64_t{outputs + 2} * (outputs + 2));
  Dim blocks = Dim::max(ceil_divide(patches, most), 1);
  // An even number, or one, leaves neither of two threads with a block more.
  blocks = Dim::min(round_up(blocks, 2), blocks * 2 - 1);
  return WinogradPlan{
      outputs,    rows,
      columns,    patches,
      blocks,     TileShape::fitted(target, DType::float32, ceil_divide(patches, blocks), shape[3]),
      is_constant};
}

} // namespace sartor::cpu
