#include "cpu/weights.h"

#include "base/integer.h"

#include <cstring>

namespace sartor::cpu {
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
void write_panels(const Array &source, const Weights &weights, int64_t panel_width,
                  std::byte *target) {
  const StridedView &view = weights.view;
  int64_t last = std::ssize(view.shape) - 1;
  int64_t columns = weights.columns().value();
  int64_t stride = view.strides.back().value();
  Ints rows = offsets_of(view, weights.batch_rank, last);
  for (int64_t matrix : offsets_of(view, 0, weights.batch_rank))
    for (int64_t first = 0; first < columns; first += panel_width) {
      int64_t count = std::min(panel_width, columns - first);
      int64_t corner = view.offset.value() + matrix + first * stride;
      for (int64_t row : rows) {
        const std::byte *from = source.bytes() + (corner + row) * element_bytes;
        for (int64_t i = 0; i < count; ++i)
          std::memcpy(target + i * element_bytes, from + i * stride * element_bytes, element_bytes);
        target += panel_width * element_bytes;
      }
    }
}

} // namespace

Dim Weights::depth() const {
  return element_count(sublist(view.shape, batch_rank, std::ssize(view.shape) - 1));
}

bool can_pack_ahead(const Kernel &kernel, const Weights &weights) {
  auto constant = match<ops::Constant>(kernel.region.resolve(weights.tensor).first);
  const StridedView &view = weights.view;
  return constant && to_static(joined(view.shape, view.strides, Shape{view.offset})) &&
         element_count(view.shape).value() <= constant->value.size();
}

Pointer pack_constant(Kernel &kernel, const Weights &weights, int64_t panel_width) {
  Tensor source = kernel.region.resolve(weights.tensor).first;
  int64_t size = dtype_size(source.dtype());
  Dim elements = element_count(sublist(weights.view.shape, 0, weights.batch_rank)) *
                 weights.depth() * round_up(weights.columns(), panel_width);
  auto write = size == 8   ? write_panels<8>
               : size == 4 ? write_panels<4>
               : size == 2 ? write_panels<2>
                           : write_panels<1>;
  return kernel.add_constant(
      {elements.value() * size, source,
       [=](const Array &array, std::byte *target) { write(array, weights, panel_width, target); }},
      source.dtype());
}

void pack_panel(Kernel &kernel, const Weights &weights, const Position &batch, const Value &panel,
                int64_t panel_width, const Pointer &target) {
  Code &code = kernel.code;
  const StridedView &view = weights.view;
  int64_t last = std::ssize(view.shape) - 1;
  Access source{kernel.read(weights.tensor).base, view};
  MergedAxes rows = merge_axes(view.shape, axis_range(weights.batch_rank, last), {view});
  int width = kernel.target.lanes(target.dtype);
  Value first = panel * panel_width;
  // Columns past the end hold zeros: what was there before might be subnormal, and slow.
  code.loop(0, panel_width, width, [&](const Value &column) {
    Value left = code.size(weights.columns()) - (first + column);
    auto copy = [&](const Value &mask) {
      code.loop(0, code.size(weights.depth()), 1, [&](const Value &row) {
        Position position = (batch + Position::of(row, rows)).at(last, first + column);
        Value loaded = load(source, position, {last, width, mask});
        (target + row * panel_width + column).store(splat(loaded, width));
      });
    };
    if (weights.columns() % panel_width == 0)
      copy({});
    else
      code.when(width <= left, [&] { copy({}); }, [&] { copy(code.first_lanes(left, width)); });
  });
}

} // namespace sartor::cpu
