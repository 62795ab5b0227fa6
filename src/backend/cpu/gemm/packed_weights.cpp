#include "backend/cpu/gemm/packed_weights.h"

#include "support/integer.h"

namespace sartor::codegen::cpu {

PackedWeights::PackedWeights(Kernel &kernel, const Contraction &contraction, const Tiling &tiling)
    : panel_size(contraction.total_k() * tiling.tile.nr()), kernel_(kernel),
      contraction_(contraction), lanes_(tiling.tile.lanes), nr_(tiling.tile.nr()) {}

void PackedWeights::pack(const Position &matrix, const Value &panel, const Pointer &target) const {
  pack_panel(kernel_, contraction_.weights, matrix, panel, nr_, target);
}

Pointer PackedWeights::add_padding() const {
  DType dtype = contraction_.sum_type;
  return kernel_.add_constant({(contraction_.k * dtype_size(dtype)).value()}, dtype);
}

Values PackedWeights::initial_sums(const Value & /*panel_number*/, int vectors) const {
  return Values(vectors, kernel_.code.number(0, contraction_.sum_type, lanes_));
}

std::unique_ptr<PackedWeights> pack_plain_weights(Kernel &kernel, const Contraction &contraction,
                                                  const Tiling &tiling) {
  auto weights = std::make_unique<PackedWeights>(kernel, contraction, tiling);
  weights->panels = pack_constant(kernel, contraction.weights, tiling.tile.nr());
  return weights;
}

std::unique_ptr<PackedWeights> reserve_panels(Kernel &kernel, const Contraction &contraction,
                                              const Tiling &tiling, const Dim &count) {
  auto weights = std::make_unique<PackedWeights>(kernel, contraction, tiling);
  weights->panel_size = round_up(contraction.weights.k(), tiling.tile.lanes) * tiling.tile.nr();
  weights->panels = kernel.add_scratch(weights->panel_size * count, contraction.sum_type);
  return weights;
}

} // namespace sartor::codegen::cpu
