#include "backend/cpu/conv/winograd_scaled.h"

#include "support/integer.h"

namespace sartor::codegen::cpu {

ScaledPatches::ScaledPatches(Kernel &kernel, int64_t channels, int64_t points)
    : blocks(channels), code_(kernel.code), quantizer_(kernel),
      lanes_(kernel.target.lanes(DType::float32)), points_(points),
      block_step_(blocks.data_step(lanes_)),
      // The extra vector keeps patches from mapping to the same cache sets.
      patch_step_(points * blocks.count.value() * block_step_ + int64_t{2} * lanes_),
      scale_step_(round_up(points, lanes_)) {
  kernel.note_arithmetic(DType::int16);
}

void ScaledPatches::reserve(Kernel &kernel, const Dim &patches) {
  values_ = kernel.add_scratch(patches * patch_step_, DType::int16);
  scales_ = kernel.add_scratch(patches * blocks.count * scale_step_, DType::float32);
}

void ScaledPatches::quantize(const Value &patch, const Pointer &floats, int64_t step,
                             const Pointer &balance) const {
  int64_t count = blocks.count.value();
  code_.loop(0, points_, lanes_, [&](const Value &first) {
    code_.loop(0, count, 1, [&](const Value &block) {
      quantizer_.quantize(blocks, block,
                          {min(points_ - first, lanes_),
                           [&](const Value &i) { return floats + (first + i) * step; },
                           [&](const Value &i) { return balance + (first + i) * blocks.k.value(); },
                           [&](const Value &i) {
                             return values_ + (patch * patch_step_ +
                                               ((first + i) * count + block) * block_step_);
                           },
                           scales_ + ((patch * count + block) * scale_step_ + first)});
    });
  });
}

void ScaledPatches::multiply(const TileOperands &operands, const Value &point,
                             const Value &first_patch, const TileShape &tile, int unroll,
                             const Pointer &products, int64_t step) const {
  int64_t count = blocks.count.value();
  code_.loop(0, count, 1, [&](const Value &block) {
    Value first_row = block * blocks.panel_rows();
    TileOperands part{operands.microkernel,
                      {},
                      2,
                      operands.weights + first_row * tile.nr(),
                      tile.nr(),
                      operands.prefetch.after(first_row)};
    Pointer values = values_ + (first_patch * patch_step_ + (point * count + block) * block_step_);
    Pointer scale = scales_ + ((first_patch * count + block) * scale_step_ + point);
    std::vector<Pointer> scales;
    for (int i = 0; i < tile.mr; ++i) {
      part.rows.push_back(values + i * patch_step_);
      scales.push_back(scale + i * count * scale_step_);
    }
    Values sums =
        multiply_block(blocks, blocks.pairs_in(block), part, scales, tile.vectors, unroll);
    code_.when(
        equal_to(block, 0), [&] { store_rows(products, sums, tile.vectors, step); },
        [&] {
          Values totals;
          for (int i = 0; i < tile.mr; ++i)
            totals = joined(totals, load_vectors(products + i * step, tile.vectors, tile.lanes));
          std::ranges::transform(totals, sums, totals.begin(), std::plus());
          store_rows(products, totals, tile.vectors, step);
        });
  });
}

} // namespace sartor::codegen::cpu
