#include "backend/cpu/gemm/rounded/bfloat16_weights.h"

#include "backend/cpu/matrix_instructions.h"
#include "support/integer.h"

#include <bit>
#include <cmath>

namespace sartor::codegen::cpu {
namespace {

// A slice of a panel of 16 columns takes half of a Neoverse's L1 cache.
constexpr int64_t max_bfloat16_slice = 1024;
// A multiple of every tile's step.
constexpr int64_t bfloat16_slice_alignment = 32;

/// Equals `encode_float`, but is fast enough for a model's weights.
uint16_t nearest_bfloat16(float x) {
  auto bits = std::bit_cast<uint32_t>(x);
  constexpr uint32_t quiet_bit = 0x400000, below_half = 0x7fff;
  return (std::isnan(x) ? bits | quiet_bit : bits + below_half + (bits >> 16 & 1)) >> 16;
}

class Bfloat16Weights final : public PackedWeights {
public:
  Bfloat16Weights(Kernel &kernel, const Contraction &contraction, const Tiling &tiling)
      : PackedWeights(kernel, contraction, tiling),
        run_(contraction.microkernel->whole_tile.value().weight_run),
        padded_k_(
            round_up(contraction.weights.k(), contraction.microkernel->whole_tile.value().step)) {
    panel_size = padded_k_ * (nr_ / 2);
  }

  void add_constant() {
    const Weights &weights = contraction_.weights;
    int64_t k = weights.k().value(), count = ceil_divide(weights.columns().value(), nr_);
    int64_t elements = padded_k_.value() * nr_, nr = nr_, run = run_;
    auto write = [=](const std::vector<Array> &sources, std::byte *bytes) {
      std::vector<float> floats(k * nr);
      for (int64_t panel = 0; panel < count; ++panel) {
        read_float_panel(sources[0], weights, panel, nr, floats);
        for (int64_t row = 0; row < k; ++row) {
          uint16_t *target = reinterpret_cast<uint16_t *>(bytes) + panel * elements +
                             row / run * run * nr + row % run;
          for (int64_t i = 0; i < nr; ++i) target[i * run] = nearest_bfloat16(floats[row * nr + i]);
        }
      }
    };
    panels = kernel_.add_constant(
        {count * elements * dtype_size(DType::bfloat16),
         {kernel_.region.resolve(weights.tensor).first},
         write,
         nullptr,
         layout_key("bfloat16 panels", weights.view.shape, weights.view.strides,
                    weights.view.offset, nr, run, elements)},
        DType::float32);
  }

  void reserve() {
    floats_ = kernel_.add_scratch(padded_k_ * nr_, DType::float32);
    panels = kernel_.add_scratch(panel_size, DType::float32);
  }

  void pack(const Position &matrix, const Value &panel, const Pointer &target) const override {
    Code &code = kernel_.code;
    PackedWeights::pack(matrix, panel, floats_);
    Value end = code.size(padded_k_ * nr_);
    code.loop(code.size(contraction_.weights.k() * nr_), end, lanes_, [&](const Value &offset) {
      (floats_ + offset).store(code.number(0, DType::float32, lanes_));
    });
    code.loop(0, end, run_ * nr_, [&](const Value &offset) {
      for (int64_t column = 0; column < nr_; column += lanes_)
        (target.as(DType::uint16) + offset + column * run_)
            .store(interleaved(floats_ + offset + column));
    });
  }

private:
  /// One vector of columns from `run_` rows, which is 2 or 4, rounded and in column-major order.
  Value interleaved(const Pointer &first) const {
    Values pairs;
    for (int64_t row = 0; row < run_; row += 2) {
      Value upper = (first + row * nr_).load(lanes_),
            lower = (first + (row + 1) * nr_).load(lanes_);
      pairs.push_back(
          rounded_to_bfloat16(shuffled(upper, lower, axis_range(0, int64_t{2} * lanes_))));
    }
    Ints picks;
    for (int64_t i = 0; i < run_ * lanes_; ++i) picks.push_back(i % run_ * lanes_ + i / run_);
    return shuffled(pairs.front(), pairs.back(), picks);
  }

  int64_t run_;
  Dim padded_k_;
  Pointer floats_;
};

} // namespace

KSlices bfloat16_slices(const Dim &k) {
  int64_t length = max_bfloat16_slice;
  if (k.is_constant())
    length =
        round_up(ceil_divide(k.value(), ceil_divide(k.value(), length)), bfloat16_slice_alignment);
  return {Dim::max(ceil_divide(k, length), 1), length / 2, length / 2};
}

std::unique_ptr<PackedWeights> pack_bfloat16_weights(Kernel &kernel, const Contraction &contraction,
                                                     const Tiling &tiling) {
  auto weights = std::make_unique<Bfloat16Weights>(kernel, contraction, tiling);
  weights->add_constant();
  return weights;
}

std::unique_ptr<PackedWeights>
reserve_bfloat16_panel(Kernel &kernel, const Contraction &contraction, const Tiling &tiling) {
  auto weights = std::make_unique<Bfloat16Weights>(kernel, contraction, tiling);
  weights->reserve();
  return weights;
}

} // namespace sartor::codegen::cpu
