// A contraction's packed weights, as the loop nest sees them.
#pragma once

#include "backend/cpu/gemm/tiling.h"

namespace sartor::codegen::cpu {

/// Panels of NR columns. This class serves plain panels of shape [K, NR] in the accumulator's type,
/// and other formats override the steps in which they differ. A `panel_number` counts the panels of
/// all matrices.
class PackedWeights {
public:
  PackedWeights(Kernel &kernel, const Contraction &contraction, const Tiling &tiling);
  PackedWeights(const PackedWeights &) = delete;
  PackedWeights &operator=(const PackedWeights &) = delete;
  virtual ~PackedWeights() = default;

  /// For weights that are not constant: emits the packing of one panel of one matrix.
  virtual void pack(const Position &matrix, const Value &panel, const Pointer &target) const;
  /// Adds the buffer that padded taps read: one K slice of data that stands for zero.
  virtual Pointer add_padding() const;
  /// The initial accumulators of one row.
  virtual Values initial_sums(const Value &panel_number, int vectors) const;
  /// Returns the panel that the register tiles read: `panel`, or if `expands`, a copy in scratch.
  virtual Pointer expand(const Pointer &panel, const Value & /*first_column*/) const {
    return panel;
  }
  /// If `has_corrections`, adds the products of one K slice that its panel does not hold. `rows`
  /// holds the address of each row's data for that slice.
  virtual Values add_corrections(Values sums, const Value & /*panel_number*/,
                                 const Value & /*k_slice*/,
                                 const std::vector<Pointer> & /*rows*/) const {
    return sums;
  }

  Pointer panels;
  /// The distance between panels, in elements of `panels`.
  Dim panel_size;
  bool expands = false, has_corrections = false;

protected:
  Kernel &kernel_;
  const Contraction &contraction_;
  int lanes_;
  int64_t nr_;
};

std::unique_ptr<PackedWeights> pack_plain_weights(Kernel &kernel, const Contraction &contraction,
                                                  const Tiling &tiling);
/// Reserves scratch for `count` plain panels, which the caller fills at run time.
std::unique_ptr<PackedWeights> reserve_panels(Kernel &kernel, const Contraction &contraction,
                                              const Tiling &tiling, const Dim &count);

} // namespace sartor::codegen::cpu
