#include "backend/cpu/gemm/weights.h"

#include "backend/cpu/gemm/integer/activation_panels.h"
#include "backend/cpu/gemm/register_tile.h"
#include "backend/cpu/loops/shuffles.h"
#include "support/integer.h"
#include "support/platform/memory.h"
#include "support/shape/polynomial.h"

#include <cstring>

namespace sartor::codegen::cpu {
namespace {

/// The offset of each index of some axes of a static view, in row-major order.
Ints offsets_of(const StridedView &view, int64_t first_axis, int64_t end_axis) {
  Ints strides = evaluate(sublist(view.strides, first_axis, end_axis), {});
  Ints offsets;
  for_each_index(evaluate(sublist(view.shape, first_axis, end_axis), {}),
                 [&](const Ints &index) { offsets.push_back(dot(index, strides)); });
  return offsets;
}

template <size_t element_bytes>
void write_panels(const Array &source, const Weights &weights, int64_t nr, std::byte *target) {
  const StridedView &view = weights.view;
  int64_t last = std::ssize(view.shape) - 1;
  int64_t columns = weights.columns().value();
  int64_t stride = view.strides.back().value();
  Ints rows = offsets_of(view, weights.batch_rank, last);
  for (int64_t matrix : offsets_of(view, 0, weights.batch_rank))
    for (int64_t first = 0; first < columns; first += nr) {
      int64_t count = std::min(nr, columns - first);
      int64_t corner = view.offset.value() + matrix + first * stride;
      for (int64_t row : rows) {
        const std::byte *from = source.bytes() + (corner + row) * element_bytes;
        if (stride == 1) std::memcpy(target, from, count * element_bytes);
        for (int64_t i = 0; stride != 1 && i < count; ++i)
          std::memcpy(target + i * element_bytes, from + i * stride * element_bytes, element_bytes);
        target += nr * element_bytes;
      }
    }
}

/// Packs weights that are contiguous along K. Columns past the end repeat the last column.
void pack_transposed(const Access &source, const Position &batch, const MergedAxis &k,
                     const Value &first_column, int64_t nr, int width, const Pointer &target) {
  Code &code = *target.code;
  int64_t column_axis = std::ssize(source.view.shape) - 1;
  Value last_column = code.size(source.view.shape.back() - 1);
  code.loop(0, nr, width, [&](const Value &column) {
    for_each_vector(Span::whole(code, k), width, [&](const Value &row, const Lanes &lanes) {
      Values square;
      for (int i = 0; i < width; ++i) {
        Value number = min(first_column + column + i, last_column);
        square.push_back(load(source, batch.at(k.axis, row).at(column_axis, number), lanes));
      }
      store_rows(target + (row * nr + column), transposed(square), 1, nr);
    });
  });
}

/// The offset of each tap of a convolution's weights from the first, if the taps are close
/// together.
std::optional<Ints> close_taps(const Weights &weights) {
  constexpr int64_t max_taps = 64, max_gap = 3;
  const StridedView &view = weights.view;
  int64_t k_axis = std::ssize(view.shape) - 2;
  if (view.strides.back() == 1 || !to_static(joined(view.shape, view.strides))) return std::nullopt;
  int64_t count = element_count(sublist(view.shape, weights.batch_rank, k_axis)).value();
  if (count < 2 || count > max_taps) return std::nullopt;
  Ints taps = offsets_of(view, weights.batch_rank, k_axis);
  auto [lowest, highest] = std::ranges::minmax(taps);
  return highest - lowest < count * max_gap ? std::optional(taps) : std::nullopt;
}

/// Packs by loading vectors of taps and transposing them. Columns past the end repeat the last.
void pack_taps(const Access &source, const Position &batch, const Ints &taps,
               const Value &first_column, int64_t nr, int width, const Pointer &target) {
  Code &code = *target.code;
  int64_t column_axis = std::ssize(source.view.shape) - 1;
  int64_t k = source.view.shape[column_axis - 1].value();
  Value last_column = code.size(source.view.shape.back() - 1);
  auto [lowest, highest] = std::ranges::minmax(taps);
  int64_t span = highest - lowest + 1;
  Value mask = span < width ? code.first_lanes(code.size(span), width) : Value();
  auto pack = [&](const Value &row, const Value &column) {
    for (int64_t begin = lowest; begin <= highest; begin += width) {
      // The last vector overlaps the one before, so that it reads nothing past the taps.
      int64_t start = std::max(std::min(begin, highest + 1 - width), lowest);
      Values square;
      for (int i = 0; i < width; ++i) {
        Value number = first_column + column + i;
        if (source.view.shape.back() % nr != 0) number = min(number, last_column);
        Position position = batch.at(column_axis - 1, row).at(column_axis, number);
        square.push_back(
            (source.base + position.offset_in(code, source.view) + start).load(width, mask));
      }
      square = transposed(square);
      for (int64_t tap = 0; tap < std::ssize(taps); ++tap)
        if (taps[tap] >= begin && taps[tap] < begin + width)
          (target + ((row + tap * k) * nr + column)).store(square[taps[tap] - start]);
    }
  };
  code.loop(0, k, 1, [&](const Value &row) {
    code.loop(0, nr, width, [&](const Value &column) { pack(row, column); });
  });
}

} // namespace

Dim Weights::k() const {
  return element_count(sublist(view.shape, batch_rank, std::ssize(view.shape) - 1));
}

Weights convolution_weights(const Region &region, const ops::Convolve &op) {
  StridedView stored = region.resolve(op.weights).second;
  Ints order = joined(Ints{0}, axis_range(2, op.weights.rank()), Ints{1, 0});
  StridedView view{permute(stored.shape, order), permute(stored.strides, order), stored.offset};
  view.shape.front() = op.groups;
  view.shape.back() = op.weights.dim(0) / op.groups;
  view.strides.front() = view.strides.back() * view.shape.back();
  return {op.weights, view, 1};
}

bool can_pack_ahead(const Region &region, const Weights &weights) {
  auto constant = match<ops::Constant>(region.resolve(weights.tensor).first);
  const StridedView &view = weights.view;
  return constant && view.is_static() && !packs_integer_activations(region.fusion_root()) &&
         element_count(view.shape).value() <= constant->value.size();
}

Pointer pack_constant(Kernel &kernel, const Weights &weights, int64_t nr) {
  Tensor source = kernel.region.resolve(weights.tensor).first;
  int64_t size = dtype_size(source.dtype());
  Dim elements = element_count(sublist(weights.view.shape, 0, weights.batch_rank)) * weights.k() *
                 round_up(weights.columns(), nr);
  auto write = size == 8   ? write_panels<8>
               : size == 4 ? write_panels<4>
               : size == 2 ? write_panels<2>
                           : write_panels<1>;
  const StridedView &view = weights.view;
  return kernel.add_constant(
      {elements.value() * size,
       {source},
       [=](const std::vector<Array> &arrays, std::byte *target) {
         write(arrays[0], weights, nr, target);
       },
       nullptr,
       layout_key("panels", view.shape, view.strides, view.offset, weights.batch_rank, nr)},
      source.dtype());
}

void read_float_panel(const Array &source, Weights weights, int64_t panel, int64_t nr,
                      std::span<float> target) {
  StridedView &view = weights.view;
  view.offset = view.offset + view.strides.back() * (panel * nr);
  view.shape.back() = std::min(nr, view.shape.back().value() - panel * nr);
  if (view.shape.back() != nr) std::ranges::fill(target, 0);
  write_panels<sizeof(float)>(source, weights, nr, std::as_writable_bytes(target).data());
}

void pack_panel(Kernel &kernel, const Weights &weights, const Position &batch, const Value &panel,
                int64_t nr, const Pointer &target) {
  Code &code = kernel.code;
  const StridedView &view = weights.view;
  int64_t last = std::ssize(view.shape) - 1;
  Access source{kernel.read(weights.tensor).base, view};
  MergedAxes rows = merge_axes(view.shape, axis_range(weights.batch_rank, last), {view});
  int width = kernel.target.lanes(target.dtype);
  Value first = panel * nr;
  if (rows.size() == 1 && view.strides[rows[0].axis] == 1 && view.strides.back() != 1)
    return pack_transposed(source, batch, rows[0], first, nr, width, target);
  if (std::optional<Ints> taps = close_taps(weights))
    return pack_taps(source, batch, *taps, first, nr, width, target);
  // Zero the columns past the end: stale scratch might hold subnormals, which are slow.
  Value left = code.size(weights.columns()) - first;
  auto copy = [&](bool is_whole) {
    code.loop(0, code.size(weights.k()), 1, [&](const Value &row) {
      for (int64_t column = 0; column < nr; column += width) {
        Position position = (batch + Position::of(row, rows)).at(last, first + column);
        Value mask = is_whole ? Value() : code.first_lanes(max(left - column, 0), width);
        Value loaded = load(source, position, {last, width, mask});
        (target + row * nr + column).store(splat(loaded, width));
      }
    });
  };
  if (weights.columns() % nr == 0)
    copy(true);
  else
    code.when(nr <= left, [&] { copy(true); }, [&] { copy(false); });
}

void prefetch_panel(Kernel &kernel, const Weights &weights, const Position &batch,
                    const Value &panel, int64_t nr, const Value &number, const Value &shares) {
  Code &code = kernel.code;
  const StridedView &view = weights.view;
  int64_t last = std::ssize(view.shape) - 1;
  const Dim &column_step = view.strides[last], &row_step = view.strides[last - 1];
  bool by_rows = column_step == 1 || provably_at_most(column_step, row_step);
  Pointer first =
      kernel.read(weights.tensor).base + batch.at(last, panel * nr).offset_in(code, view);
  int64_t line = cache_line_bytes / dtype_size(first.dtype);
  Dim run = by_rows ? column_step * nr : row_step * view.shape[last - 1];
  // Do not prefetch if the stride skips whole cache lines.
  if (!provably_at_most(by_rows ? column_step : row_step, line) || !provably_at_most(0, run))
    return;
  Dim run_lines = Dim::max(ceil_divide(run, line), 1);
  Value lines = code.size(run_lines * (by_rows ? view.shape[last - 1] : nr));
  auto fetch = [&](const Value &index) {
    auto [outer, inner] = split_index(index, run_lines);
    (first + (outer * code.size(by_rows ? row_step : column_step) + inner * line)).prefetch();
  };
  if (!shares) return fetch(min(number, max(lines - 1, 0)));
  Value share = (lines + shares - 1) / shares;
  code.loop(number * share, min((number + 1) * share, lines), 1, fetch);
}

} // namespace sartor::codegen::cpu
