#include "backend/cpu/gemm/compressed/tables.h"

#include "backend/cpu/gemm/compressed/format.h"
#include "backend/cpu/gemm/compressed/int8_gemm.h"
#include "backend/cpu/gemm/tiling.h"
#include "graph/rules.h"
#include "passes/quantized/lazy_weights.h"

namespace sartor::codegen::cpu {
namespace {

Tensor bit_fields(const Tensor &bytes, const Array &shifts, int bits) {
  return bitwise_and(right_shift(bytes, shifts), (1 << bits) - 1);
}

/// Extracts elements of fewer than 8 bits, which are stored with their `unsigned_bias`.
Tensor from_bit_fields(const Tensor &bytes, const Array &shifts, DType dtype) {
  Tensor fields = bit_fields(bytes, shifts, dtype_bits(dtype));
  if (is_float(dtype)) return bit_cast(astype(fields, DType::uint4), dtype);
  int bias = unsigned_bias(dtype);
  return astype(bias == 0 ? fields : astype(fields, DType::int8) - bias, dtype);
}

/// Packs each row into `width` bytes. Column c takes field c / `width` of byte c % `width`, so that
/// a kernel unpacks whole vectors.
Array packed_table(const Array &table, int64_t rows, int64_t width) {
  int bits = dtype_bits(table.dtype()), bias = unsigned_bias(table.dtype());
  int64_t columns = width * 8 / bits;
  auto write = [=](const std::vector<Array> &sources, int64_t first, int64_t count,
                   std::byte *target) {
    int64_t first_row = first / width, end_row = (first + count - 1) / width + 1;
    std::fill_n(target, count, std::byte{0});
    auto pack = [&](const Array &chunk) {
      const uint8_t *values = reinterpret_cast<uint8_t *>(chunk.bytes());
      for (int64_t row = first_row; row < end_row; ++row) {
        int64_t start = row * width - first, end = std::min(width, count - start);
        for (int shift = 0; shift < 8; shift += bits, values += width)
          for (int64_t i = std::max<int64_t>(-start, 0); i < end; ++i)
            target[start + i] |=
                static_cast<std::byte>(((values[i] ^ bias) & ((1 << bits) - 1)) << shift);
      }
    };
    with_elements(sources[0], first_row * columns, (end_row - first_row) * columns, pack);
  };
  return lazy_array(DType::uint8, {rows, width}, {message("packed table ", width), {table}, write});
}

Tensor rows_of_packed_table(const ops::Take &op, const ConstantView &table) {
  int bits = dtype_bits(op.x.dtype());
  int64_t rows = op.x.dim(0).value(), columns = table.array.size() / rows;
  if (bits > 4 || columns * bits % 8 != 0 || element_count(op.x.shape()) != table.array.size())
    return {};
  int64_t width = columns * bits / 8;
  Tensor bytes =
      take(constant(graph_of(op.x), packed_table(table.dense(), rows, width)), op.indices, 0);
  std::vector<uint8_t> shifts;
  for (int shift = 0; shift < 8; shift += bits) shifts.push_back(shift);
  Tensor values = from_bit_fields(reshape(bytes, joined(op.indices.shape(), Shape{1, width})),
                                  Array::from(shifts, {std::ssize(shifts), 1}), op.x.dtype());
  return reshape(values, joined(op.indices.shape(), sublist(op.x.shape(), 1, op.x.rank())));
}

/// The layout that a matmul takes for these compressed weights, which are too large for the number
/// of rows to matter. Another would cost a second copy of the panels, but no wrong result.
CompressedFormat matmul_format(const ops::DequantizeLoad &load, const StridedView &view,
                               const Target &target, bool quantizes_activations) {
  constexpr DType real = DType::float32;
  constexpr int64_t many_rows = 1024;
  int64_t k = view.shape[0].value();
  const Microkernel *on_bytes = quantizes_activations && suits_int8_gemm(load)
                                    ? packing_microkernel(real, k, view.shape[1], target)
                                    : nullptr;
  const Microkernel *microkernel =
      on_bytes ? on_bytes : &select_microkernel({real, real, WeightFormat::compressed}, target);
  Contraction matmul{{many_rows, view.shape[1]}, 0,    {},         k, 1, {}, 1,
                     {load.x, view, 0},          real, microkernel};
  int64_t nr = Tiling(matmul, target, true, {}).tile.nr();
  return on_bytes ? int8_gemm_format(load, k, nr, *on_bytes) : CompressedFormat::of(load, k, nr);
}

/// The matmul's panels as a vector. It has their key and their sources, so the weight store holds
/// one copy for both.
Array panels_of(const ops::DequantizeLoad &load, const StridedView &view,
                const CompressedFormat &format, DType dtype) {
  std::vector<Array> sources;
  for (const Tensor &operand : packed_operands(load))
    sources.push_back(ConstantView::of(operand).value().array);
  int64_t bytes = format.total_bytes(view.shape[1].value());
  auto write = [=](const std::vector<Array> &arrays, int64_t, int64_t, std::byte *target) {
    std::fill_n(target, bytes, std::byte{0});
    format.write(arrays, view, target);
  };
  return lazy_array(dtype, {bytes / dtype_size(dtype)}, {format.key(view), sources, write, false});
}

/// Null unless the weights of `load` are the transposed table.
Tensor rows_of_panels(const ops::Take &op, const ConstantView &table,
                      const ops::DequantizeLoad &load, const Target &target,
                      bool quantizes_activations) {
  std::optional<ConstantView> weights = ConstantView::of(load.x);
  if (!weights || op.x.rank() != 2 || !is_same_data(weights->array, table.array)) return {};
  const StridedView &view = weights->view;
  if (permute(view.shape, {1, 0}) != table.view.shape ||
      permute(view.strides, {1, 0}) != table.view.strides || view.offset != table.view.offset)
    return {};
  int64_t k = view.shape[0].value(), columns = view.shape[1].value();
  CompressedFormat format = matmul_format(load, view, target, quantizes_activations);
  DType unit = format.value_bits < 8 ? DType::uint8 : op.x.dtype();
  Ints starts(columns);
  for (int64_t i = 0; i < columns; ++i) starts[i] = format.column_offset(i) / dtype_size(unit);
  Graph graph = graph_of(op.x);
  // This `take` checks the indices' range, and normalises negative indices.
  Tensor first = take(constant(graph, Array::from(starts)), op.indices, 0);
  Tensor panels = constant(graph, panels_of(load, view, format, unit));
  auto units_at = [&](int64_t (CompressedFormat::*offset_of)(int64_t) const) {
    Ints offsets(k);
    for (int64_t i = 0; i < k; ++i) offsets[i] = (format.*offset_of)(i) / dtype_size(unit);
    return take(panels, reshape(first, joined(first.shape(), Shape{1})) + Array::from(offsets), 0);
  };
  auto shifts_by = [&](int (CompressedFormat::*shift_of)(int64_t) const) {
    std::vector<uint8_t> shifts(k);
    for (int64_t i = 0; i < k; ++i) shifts[i] = (format.*shift_of)(i);
    return Array::from(shifts);
  };
  Tensor values = units_at(&CompressedFormat::row_offset);
  // The sum wraps around.
  if (format.value_bits >= 8) return format.bias == 0 ? values : add(values, -format.bias);
  Array shifts = shifts_by(&CompressedFormat::shift_of);
  if (format.high_bits == 0) return from_bit_fields(values, shifts, op.x.dtype());
  Tensor low = bit_fields(values, shifts, 4);
  Tensor high = bit_fields(units_at(&CompressedFormat::high_offset),
                           shifts_by(&CompressedFormat::high_shift_of), format.high_bits);
  return bitwise_or(low, left_shift(high, 4));
}

void collect_compressed_matrices(const Block &block, std::vector<ops::DequantizeLoad> &loads) {
  for (const Node &node : block.nodes()) {
    for (const Block &region : node.regions()) collect_compressed_matrices(region, loads);
    auto matmul = node.as<ops::BatchMatmul>();
    auto load = matmul ? match<ops::DequantizeLoad>(matmul->x2) : std::nullopt;
    if (load && is_float(load->dtype) && load->x.rank() == 2) loads.push_back(*load);
  }
}

} // namespace

void pack_tables(const Graph &graph, const Target &target, bool quantizes_activations) {
  std::vector<ops::DequantizeLoad> loads;
  collect_compressed_matrices(body_of(graph), loads);
  rewrite(graph, [&](const Node &node) -> Replacement {
    auto op = node.as<ops::Take>();
    std::optional<ConstantView> table = op ? ConstantView::of(op->x) : std::nullopt;
    if (!op || !table || op->x.rank() < 2 || normalize_axis(op->axis, op->x.rank()) != 0 ||
        element_count(op->x.shape()).value() < min_compressed_elements)
      return {};
    for (const ops::DequantizeLoad &load : loads)
      if (Tensor rows = rows_of_panels(*op, *table, load, target, quantizes_activations))
        return rows;
    Tensor rows = rows_of_packed_table(*op, *table);
    return rows ? Replacement(rows) : Replacement();
  });
}

} // namespace sartor::codegen::cpu
