#include "backend/cpu/gemm/data_rows.h"

#include "support/shape/polynomial.h"

namespace sartor::codegen::cpu {

DataRows::DataRows(Kernel &kernel, const Contraction &contraction, const Tiling &tiling,
                   const PackedWeights &weights)
    : code_(kernel.code), c_(contraction), t_(tiling) {
  std::vector<StridedView> data_views{c_.data.view};
  for (const TapAxis &tap : c_.taps) {
    if (!tap.window.is_padded()) continue;
    StridedView coordinate{c_.shape, Shape(c_.shape.size(), 0), 0 - tap.window.before};
    coordinate.strides[tap.axis] = tap.window.stride;
    padded_.push_back({&tap, coordinate});
    data_views.push_back(coordinate);
  }
  row_axes_ = merge_axes(c_.shape, c_.row_axes(), data_views);
  if (!padded_.empty()) zeros_ = weights.add_padding();
  if (c_.microkernel->packing && c_.weights.k() != c_.k)
    gathered_ =
        kernel.add_scratch((c_.weights.k() + copy_lanes()) * t_.tile.lanes, c_.data.base.dtype);
}

int DataRows::copy_lanes() const {
  return static_cast<int>(code_.target.vector_bytes / dtype_size(c_.data.base.dtype));
}

std::vector<DataRows::Row> DataRows::locate(const Pointer &data, const Position &batch,
                                            const Value &first_row, int mr) const {
  std::vector<Row> rows;
  for (int i = 0; i < mr; ++i) {
    Position position = batch + Position::of(first_row + i, row_axes_);
    Row &row = rows.emplace_back(Row{data + position.offset_in(code_, c_.data.view), {}});
    for (const PaddedAxis &axis : padded_)
      row.coordinates.push_back(position.offset_in(code_, axis.coordinate));
  }
  return rows;
}

std::vector<Pointer> DataRows::slice_starts(const Value &k_slice,
                                            const std::vector<Row> &rows) const {
  auto [tap_number, part] = split_index(k_slice, t_.slices_per_tap);
  Value offset = part * code_.size(c_.k_stride * t_.slice_k);
  Values tap_indices(c_.shape.size());
  for (const TapAxis &tap : c_.taps | std::views::reverse) {
    if (&tap == &c_.taps.back() && t_.inner_taps > 1) continue;
    std::tie(tap_number, tap_indices[tap.axis]) = split_index(tap_number, tap.window.kernel);
    offset = offset + tap_indices[tap.axis] * code_.size(tap.step);
  }
  std::vector<Pointer> starts;
  for (const Row &row : rows) {
    Pointer start = row.data + offset;
    for (size_t i = 0; i < padded_.size(); ++i) {
      const TapAxis &tap = *padded_[i].tap;
      Value coordinate = row.coordinates[i] + tap_indices[tap.axis] * tap.window.dilation;
      start = select(is_within(coordinate, code_.size(tap.window.input)), start, zeros_);
    }
    starts.push_back(to_static(c_.data.view.strides) ? start : opaque(start));
  }
  return starts;
}

void DataRows::with_contiguous_rows(const Pointer &data, const Position &batch,
                                    const Value &first_row, const Value &count,
                                    const std::function<void(const RowAddress &)> &body) const {
  auto rows_at = [&](const Value &row) { return locate(data, batch, first_row + row, 1); };
  if (!gathered_.handle)
    return body([&](const Value &row) { return slice_starts(code_.size(0), rows_at(row))[0]; });
  // For short taps, the loop and its address arithmetic would cost more than the copies.
  constexpr int64_t max_unrolled_taps = 32;
  int64_t taps = 1;
  for (const TapAxis &tap : c_.taps) taps *= tap.window.kernel;
  int lanes = copy_lanes();
  auto gathered = [&](const Value &row) {
    return gathered_ + row * code_.size(c_.weights.k() + lanes);
  };
  code_.loop(0, count, 1, [&](const Value &row) {
    std::vector<Row> located = rows_at(row);
    auto copy_tap = [&](const Value &tap) {
      Pointer source = slice_starts(tap, located)[0];
      Pointer target = gathered(row) + tap * code_.size(c_.k);
      // A tail stores a whole vector, whose excess the next tap overwrites.
      for_each_vector(Span::whole(code_, {c_.k, 0}),
                      provably_at_most(c_.k, lanes / 2) ? lanes / 2 : lanes,
                      [&](const Value &k, const Lanes &where) {
                        (target + k).store((source + k).load(where.width, where.mask));
                      });
    };
    if (taps > max_unrolled_taps || !provably_at_most(c_.k, lanes))
      return code_.loop(0, taps, 1, copy_tap);
    for (int64_t tap = 0; tap < taps; ++tap) copy_tap(code_.size(tap));
  });
  body(gathered);
}

void DataRows::prefetch_next(const std::vector<Pointer> &starts, const Value &iteration,
                             int unroll) const {
  if (!code_.target.prefetches_rows || row_axes_.size() != 1 || c_.k_stride != 1 ||
      provably_at_most(t_.rows, t_.tile.mr))
    return;
  // One cache line for every two k indices keeps up with eight rows.
  int lines = std::max(unroll / 2, 1);
  Value number = iteration * lines;
  Value stride = code_.size(c_.data.view.strides[row_axes_[0].axis]);
  Pointer first = starts.back() + ((number & 7) + 1) * stride + (number >> 3) * 16;
  for (int64_t i = 0; i < lines; ++i) (first + stride * i).prefetch();
}

} // namespace sartor::codegen::cpu
