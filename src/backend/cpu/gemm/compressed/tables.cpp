#include "backend/cpu/gemm/compressed/tables.h"

#include "backend/cpu/gemm/compressed/format.h"
#include "backend/cpu/gemm/compressed/int8_gemm.h"
#include "backend/cpu/gemm/tiling.h"
#include "graph/rules.h"
#include "passes/quantized/lazy_weights.h"
#include "passes/quantized/narrow_storage.h"

#include <numeric>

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
CompressedFormat matmul_format(const NestedLoad &load, const StridedView &view,
                               const Target &target, bool quantizes_activations) {
  constexpr DType real = DType::float32;
  constexpr int64_t many_rows = 1024;
  int64_t k = view.shape[0].value();
  const Microkernel *on_bytes =
      (quantizes_activations || load.sum_bits > 0) && suits_int8_gemm(load)
          ? packing_microkernel(real, k, view.shape[1], target)
          : nullptr;
  const Microkernel *microkernel =
      on_bytes ? on_bytes : &select_microkernel({real, real, WeightFormat::compressed}, target);
  Contraction matmul{{many_rows, view.shape[1]}, 0,    {},         k, 1, {}, 1,
                     {load.x, view, 0},          real, microkernel};
  int64_t nr = Tiling(matmul, target, true, {}).tile.nr();
  return on_bytes ? int8_gemm_format(load, k, nr, *on_bytes) : CompressedFormat::of(load, k, nr);
}

/// Packed panels, and the constants that they are made from.
struct TablePanels {
  CompressedFormat format;
  StridedView view;
  std::vector<Array> sources;

  /// The panels as a vector. It has the key and the sources of a matmul's panels, so the weight
  /// store holds one copy for both.
  Array as_vector(DType dtype) const {
    int64_t bytes = format.total_bytes(view.shape[1].value());
    auto write = [format = format, view = view, bytes](const std::vector<Array> &arrays, int64_t,
                                                       int64_t, std::byte *target) {
      std::fill_n(target, bytes, std::byte{0});
      format.write(arrays, view, target);
    };
    return lazy_array(dtype, {bytes / dtype_size(dtype)},
                      {format.key(view), sources, write, false});
  }

  /// Computes `op`, whose table is the transpose of the operand that lies in `field`.
  Tensor rows_of(const ops::Take &op, const PackedField &field) const;
};

Tensor TablePanels::rows_of(const ops::Take &op, const PackedField &field) const {
  Graph graph = graph_of(op.x);
  DType dtype = op.x.dtype(), unit = field.bits > 8 ? dtype : DType::uint8;
  int64_t size = dtype_size(unit), count = op.x.dim(1).value();
  std::vector<int32_t> numbers(op.x.dim(0).value());
  std::iota(numbers.begin(), numbers.end(), 0);
  // This `take` checks the indices' range, and normalises negative indices.
  Tensor columns = astype(take(constant(graph, Array::from(numbers)), op.indices, 0), DType::int64);
  columns = reshape(columns, joined(columns.shape(), Shape{1}));
  Tensor panel = truncate_divide(columns, format.nr);
  Tensor first = (columns - panel * format.nr) * (field.planes[0].word_bytes / size);
  first = first + panel * (format.panel_bytes() / size);
  Tensor panels = constant(graph, as_vector(unit)), codes;
  for (const BitPlane &plane : field.planes) {
    Ints offsets(count);
    std::vector<uint8_t> shifts(count);
    for (int64_t i = 0; i < count; ++i) {
      offsets[i] =
          (i / field.rows * format.super_block_bytes() + plane.byte_of(i % field.rows)) / size;
      shifts[i] = plane.shift_of(i % field.rows);
    }
    Tensor units = take(panels, first + Array::from(offsets), 0);
    if (field.bits > 8) return units;
    Tensor bits = astype(bit_fields(units, Array::from(shifts), plane.bits), DType::int32);
    codes = codes ? bitwise_or(codes, left_shift(bits, plane.first_bit)) : bits;
  }
  codes = bitwise_and(right_shift(codes, field.first_bit), (1 << field.bits) - 1);
  // The conversion wraps around.
  return astype(codes - field.bias, dtype);
}

StridedView transposed_view(const StridedView &view) {
  return {permute(view.shape, {1, 0}), permute(view.strides, {1, 0}), view.offset};
}

/// Null unless the table is the transpose of one of the `packed_operands` of `load`.
Tensor rows_of_panels(const ops::Take &op, const ConstantView &table, const NestedLoad &load,
                      const Target &target, bool quantizes_activations) {
  std::optional<ConstantView> weights = ConstantView::of(load.x);
  if (!weights || op.x.rank() != 2 || op.x.dim(0) != load.x.dim(1)) return {};
  std::vector<Array> sources;
  for (const Tensor &operand : packed_operands(load))
    sources.push_back(ConstantView::of(operand).value().array);
  StridedView view = transposed_view(table.view);
  size_t number = 0;
  if (!is_same_data(weights->array, table.array) || weights->view.shape != view.shape ||
      weights->view.strides != view.strides || weights->view.offset != view.offset) {
    if (!match<ops::Constant>(op.x)) return {};
    Array parameter = transposed_copy(table.array);
    auto is_table = [&](const Array &source) { return is_same_data(source, parameter); };
    number = std::find_if(sources.begin() + 1, sources.end(), is_table) - sources.begin();
    if (number == sources.size()) return {};
  }
  CompressedFormat format = matmul_format(load, weights->view, target, quantizes_activations);
  return TablePanels{format, weights->view, sources}.rows_of(op, format.fields()[number]);
}

/// Null unless the table's elements use fewer bits than their type has.
Tensor rows_of_narrow_table(const ops::Take &op, const ConstantView &table) {
  constexpr int64_t nr = 16;
  int64_t k = op.x.dim(1).value();
  int64_t bits = op.x.rank() == 2 ? narrow_value_bits(table.array, k) : 0;
  if (bits == 0 || element_count(op.x.shape()) != table.array.size()) return {};
  ops::DequantizeLoad load{op.x, {}, {}, {}, DType::float32, false, 0, bits};
  CompressedFormat format = CompressedFormat::for_dot_products(load, k, nr, DType::uint8);
  return TablePanels{format, transposed_view(table.view), {table.array}}.rows_of(op,
                                                                                 format.values());
}

void collect_compressed_matrices(const Block &block, std::vector<NestedLoad> &loads) {
  for (const Node &node : block.nodes()) {
    for (const Block &region : node.regions()) collect_compressed_matrices(region, loads);
    auto matmul = node.as<ops::BatchMatmul>();
    auto load = matmul ? match<ops::DequantizeLoad>(matmul->x2) : std::nullopt;
    if (load && is_float(load->dtype) && load->x.rank() == 2) loads.emplace_back(*load);
  }
}

} // namespace

void pack_tables(const Graph &graph, const Target &target, bool quantizes_activations) {
  std::vector<NestedLoad> loads;
  collect_compressed_matrices(body_of(graph), loads);
  rewrite(graph, [&](const Node &node) -> Replacement {
    auto op = node.as<ops::Take>();
    std::optional<ConstantView> table = op ? ConstantView::of(op->x) : std::nullopt;
    if (!op || !table || op->x.rank() < 2 || normalize_axis(op->axis, op->x.rank()) != 0) return {};
    for (const NestedLoad &load : loads)
      if (Tensor rows = rows_of_panels(*op, *table, load, target, quantizes_activations))
        return rows;
    if (element_count(op->x.shape()).value() < min_compressed_elements) return {};
    Tensor rows = rows_of_narrow_table(*op, *table);
    if (!rows) rows = rows_of_packed_table(*op, *table);
    return rows ? Replacement(rows) : Replacement();
  });
}

} // namespace sartor::codegen::cpu
