// A contraction's packed weights, as the loop nest sees them. See contraction.h for the terms.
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

  /// For weights that are not constant: emits the packing of one panel into `target`. `panel`
  /// counts within the matrix at the batch position `matrix`.
  virtual void pack(const Position &matrix, const Value &panel, const Pointer &target) const;
  /// Adds the constant that taps in the padding read in place of the data: at least one K slice of
  /// zeros, or of the zero point for quantised data.
  virtual Pointer add_padding() const;
  /// The initial accumulators of one row: zeros, or the term that corrects for the data's zero
  /// point.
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

  /// The first panel, in a constant or in scratch.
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

/// Adds constant weights as plain panels, packed at compile time. They must satisfy
/// `can_pack_ahead`.
std::unique_ptr<PackedWeights> pack_plain_weights(Kernel &kernel, const Contraction &contraction,
                                                  const Tiling &tiling);
/// Reserves scratch for `count` plain panels, which the caller fills at run time.
std::unique_ptr<PackedWeights> reserve_panels(Kernel &kernel, const Contraction &contraction,
                                              const Tiling &tiling, const Dim &count);

} // namespace sartor::codegen::cpu
