#include "backend/cpu/gemm/whole_tiles/whole_tiles.h"

#include "backend/cpu/gemm/whole_tiles/emitters.h"
#include "backend/cpu/matrix_instructions.h"
#include "support/integer.h"

namespace sartor::codegen::cpu {

WholeTiles::WholeTiles(Kernel &kernel, const Contraction &contraction, const Tiling &tiling,
                       const PackedWeights &weights)
    : code_(kernel.code), t_(tiling), weights_(weights),
      tile_(contraction.microkernel->whole_tile.value()),
      dtype_(contraction.microkernel->packing.value().dtype), is_integer_(is_integer(dtype_)),
      k_(contraction.weights.k()), steps_(ceil_divide(k_, tile_.step)),
      step_k_(tile_.step / contraction.microkernel->kr) {
  Dim rows = round_up(t_.block_rows, tile_.mr);
  data_ = kernel.add_scratch(rows * steps_ * tile_.step, is_integer_ ? dtype_ : DType::uint16);
  bool has_kc_blocks = t_.k_slices != t_.slices_per_kc;
  sums_ = kernel.add_scratch((has_kc_blocks ? rows : Dim(tile_.mr)) * t_.tile.nr(),
                             contraction.sum_type);
  if (is_integer_ || t_.k_slices != 1)
    initial_ = kernel.add_scratch(t_.tile.nr(), contraction.sum_type);
}

Pointer WholeTiles::tile_data(const Value &tile) const {
  return data_ + tile * code_.size(steps_ * (int64_t{tile_.step} * tile_.mr));
}

void WholeTiles::pack(const Value &first_row, const Value &count,
                      const std::function<Pointer(const Value &)> &source) const {
  code_.loop(0, count, 1, [&](const Value &number) {
    auto [tile, row] = split_index(first_row + number, tile_.mr);
    Pointer elements = source(number);
    pack_row(elements, tile_data(tile) + row * tile_.data_run);
  });
}

void WholeTiles::pack_row(const Pointer &source, const Pointer &target) const {
  int width = tile_.step;
  for_each_vector(Span::whole(code_, {k_, 0}), width, [&](const Value &k, const Lanes &where) {
    Value x;
    if (!is_integer_) {
      x = rounded_to_bfloat16((source + k).load(width, where.mask));
    } else if (where.mask) {
      x = (source + code_.size(k_ - width)).load(width);
      x = select(code_.first_lanes(code_.size(steps_ * width - k_), width), 0, x);
    } else {
      x = (source + k).load(width);
    }
    for (int first = 0; first < width; first += tile_.data_run) {
      Value run = shuffled(x, x, axis_range(first, first + tile_.data_run));
      (target + (k + first) * tile_.mr).store(run);
    }
  });
}

Pointer WholeTiles::add_kc_block(const Work &work) const {
  int64_t nr = t_.tile.nr();
  Pointer sums = t_.k_slices != t_.slices_per_kc ? sums_ + work.first_row * nr : sums_;
  // The first tile of a panel leaves the initial sums for the others.
  if (initial_.handle)
    code_.when(equal_to(work.first_row, 0), [&] {
      store_rows(initial_, weights_.initial_sums(work.panel_number, tile_.vectors), tile_.vectors,
                 nr);
    });
  code_.loop(0, t_.slices_per_kc, 1, [&](const Value &number) {
    Prefetch prefetch = work.prefetch.after(number * t_.slice_rows);
    add_slice(work, work.first_slice + number, prefetch, sums);
  });
  return sums;
}

void WholeTiles::add_slice(const Work &work, const Value &slice, const Prefetch &prefetch,
                           const Pointer &sums) const {
  int64_t nr = t_.tile.nr(), slice_steps = ceil_divide(t_.slice_k, step_k_);
  int64_t data_step = int64_t{tile_.step} * tile_.mr;
  Value first_step = slice * slice_steps;
  Pointer data = tile_data(split_index(work.first_row, tile_.mr).first);
  data = opaque(data + first_step * data_step);
  Pointer weights = opaque(work.panel + slice * (t_.slice_rows * nr));
  auto step = [&](const Value &number) {
    Value k = number * step_k_;
    for (int64_t i = 0; prefetch.bytes_per_k && i < step_k_; i += prefetch.interval)
      prefetch.after(k + i).start.prefetch();
    if (t_.slice_k % step_k_ != 0) k = min(k, t_.slice_k - step_k_);
    return WholeTileOperands::Step{data + number * data_step, weights + k * nr};
  };
  Value steps = min(code_.size(steps_) - first_step, slice_steps);
  WholeTileOperands operands{dtype_, work.rows, steps, step, {}, {}, sums};
  if (initial_.handle) {
    Value is_first = equal_to(slice, 0);
    operands.initial = select(is_first, initial_, sums);
    operands.initial_stride = select(is_first, 0, code_.size(nr));
  }
  tile_.multiply(operands);
}

} // namespace sartor::codegen::cpu
