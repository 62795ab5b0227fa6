#include "backend/cpu/gemm/compressed/format.h"

#include "backend/common/plan/constant_packer.h"
#include "support/integer.h"

#include <bit>

namespace sartor::codegen::cpu {
namespace {

/// Divides `count` values of `bits` bits into planes whose widths are powers of two up to a byte.
std::vector<BitPlane> planes_from(int64_t offset, int64_t count, int bits, int64_t word_bytes,
                                  int64_t nr) {
  std::vector<BitPlane> planes;
  for (int first = 0; first < bits; first += planes.back().bits) {
    int width = std::min(8, static_cast<int>(std::bit_floor(static_cast<unsigned>(bits - first))));
    planes.push_back({offset + nr * count * first / 8, first, width, word_bytes, nr});
  }
  return planes;
}

/// A field of `rows` whole elements of `bytes` bytes.
PackedField whole_elements(int64_t offset, int64_t bytes, int64_t rows, int64_t nr) {
  auto bits = static_cast<int>(bytes * 8);
  return {{{offset, 0, bits, bytes, nr}}, 0, bits, 0, rows};
}

int stored_bits_of(const ops::DequantizeLoad &op) {
  return op.value_bits > 0 ? static_cast<int>(op.value_bits) : dtype_bits(op.x.dtype());
}

int sub_bias_of(const std::optional<ops::DequantizeLoad> &op) {
  return op && is_signed_integer(op->x.dtype()) ? 1 << (dtype_bits(op->x.dtype()) - 1) : 0;
}

/// Some bits of a value, and where in a byte they go.
struct BitField {
  int flip, first_bit, bits, shift;
};

/// Adds a field of each of `count` units, `step` bytes apart, to as many that are `stride` bytes
/// apart in `target`. Each byte of a `Unit` is a value.
template <typename Unit>
void write_field(const std::byte *source, int64_t step, int64_t count, BitField field,
                 int64_t stride, std::byte *target) {
  constexpr Unit ones = std::numeric_limits<Unit>::max() / UINT8_MAX;
  Unit flip = ones * (field.flip & UINT8_MAX), mask = ones * ((1 << field.bits) - 1);
  for (int64_t i = 0; i < count; ++i) {
    Unit values, stored;
    std::memcpy(&values, source + i * step, sizeof(Unit));
    std::memcpy(&stored, target + i * stride, sizeof(Unit));
    stored |= ((values ^ flip) >> field.first_bit & mask) << field.shift;
    std::memcpy(target + i * stride, &stored, sizeof(Unit));
  }
}

template <typename Element>
void copy_elements_of(const std::byte *source, int64_t step, int64_t count, std::byte *target) {
  for (int64_t i = 0; i < count; ++i)
    std::memcpy(target + i * sizeof(Element), source + i * step * sizeof(Element), sizeof(Element));
}

/// Where one row of an operand goes in one plane of each panel.
struct RowPlace {
  int64_t offset;
  BitField bits;
};

/// Empty if the plane holds no bit of the field.
std::vector<RowPlace> row_places(const CompressedFormat &format, const PackedField &field,
                                 const BitPlane &plane, int64_t rows) {
  int first = std::max(field.first_bit, plane.first_bit);
  int bits = std::min(field.first_bit + field.bits, plane.first_bit + plane.bits) - first;
  std::vector<RowPlace> places;
  for (int64_t row = 0; bits > 0 && row < rows; ++row) {
    auto [super_block, i] = std::div(row, field.rows);
    places.push_back(
        {super_block * format.super_block_bytes() + plane.byte_of(i),
         {field.bias, first - field.first_bit, bits, plane.shift_of(i) + first - plane.first_bit}});
  }
  return places;
}

/// Writes as many rows at a time as a `Unit` has bytes.
template <typename Unit>
void write_part(const MatrixPart &part, const CompressedFormat &format, const BitPlane &plane,
                const std::vector<RowPlace> &places, std::byte *target) {
  int64_t step = part.layout.column_step;
  for (int64_t column = part.first_column; column < part.end_column; column += format.nr) {
    std::byte *panel = target + column / format.nr * format.panel_bytes();
    int64_t count = std::min(format.nr, part.end_column - column);
    for (int64_t row = part.first_row; row < part.end_row; row += sizeof(Unit)) {
      const std::byte *source = part.address(row, column);
      const auto &[offset, bits] = places[row];
      if (plane.bits == 32)
        copy_elements_of<uint32_t>(source, step, count, panel + offset);
      else if (plane.bits == 16)
        copy_elements_of<uint16_t>(source, step, count, panel + offset);
      else
        write_field<Unit>(source, step, count, bits, plane.word_bytes, panel + offset);
    }
  }
}

void write_operand(const Array &source, const MatrixLayout &layout, const CompressedFormat &format,
                   const PackedField &field, std::byte *target) {
  std::vector<std::vector<RowPlace>> places;
  places.reserve(field.planes.size());
  for (const BitPlane &plane : field.planes)
    places.push_back(row_places(format, field, plane, layout.rows()));
  int64_t first = layout.row_starts[0];
  bool is_k_contiguous = layout.row_starts == axis_range(first, first + layout.rows());
  for_each_part(source, layout, format.nr, [&](const MatrixPart &part) {
    for (size_t i = 0; i < places.size(); ++i) {
      const BitPlane &plane = field.planes[i];
      if (places[i].empty()) continue;
      if (plane.word_bytes == 4 && plane.bits <= 8 && is_k_contiguous &&
          part.end_row - part.first_row == layout.rows())
        write_part<uint32_t>(part, format, plane, places[i], target);
      else
        write_part<uint8_t>(part, format, plane, places[i], target);
    }
  });
}

} // namespace

int64_t BitPlane::byte_of(int64_t i) const {
  if (bits > 8) return offset + i * nr * word_bytes;
  return offset + i / word_bytes * bits / 8 * nr * word_bytes + i % word_bytes;
}

int BitPlane::shift_of(int64_t i) const { return static_cast<int>(i / word_bytes * bits % 8); }

CompressedFormat CompressedFormat::of(const NestedLoad &op, int64_t k, int64_t nr) {
  int bits = dtype_bits(op.x.dtype());
  int64_t super_blocks = op.scale ? op.scale.dim(0).value() : 1;
  int64_t blocks = op.sub_scales ? op.sub_scales->x.dim(0).value() : super_blocks;
  Tensor zeros = has_many(op.zero_point) ? op.zero_point : op.minimum;
  return {.nr = nr,
          .k = k,
          .block_k = k / blocks,
          .sub_blocks = blocks / super_blocks,
          .scale_bytes = op.scale ? dtype_size(op.scale.dtype()) : 0,
          .zero_bytes = zeros ? dtype_size(zeros.dtype()) : 0,
          .value_bits = bits,
          .sub_scale_bits = op.sub_scales ? stored_bits_of(*op.sub_scales) : 0,
          .sub_minimum_bits = op.sub_minimums ? stored_bits_of(*op.sub_minimums) : 0,
          .word_bytes = bits < 8 ? bits : bits / 8,
          .bias = unsigned_bias(op.x.dtype()),
          .sub_scale_bias = sub_bias_of(op.sub_scales),
          .sub_minimum_bias = sub_bias_of(op.sub_minimums)};
}

CompressedFormat CompressedFormat::for_dot_products(const NestedLoad &op, int64_t k, int64_t nr,
                                                    DType bytes) {
  CompressedFormat format = of(op, k, nr);
  format.word_bytes = 4;
  format.value_bits = stored_bits_of(op);
  if (format.value_bits == 8 && op.x.dtype() != bytes)
    format.bias = op.x.dtype() == DType::int8 ? 128 : -128;
  return format;
}

int64_t CompressedFormat::header_bytes() const {
  return nr * (scale_bytes + zero_bytes + sub_blocks * (sub_scale_bits + sub_minimum_bits) / 8);
}

int64_t CompressedFormat::total_bytes(int64_t columns) const {
  return ceil_divide(columns, nr) * panel_bytes();
}

PackedField CompressedFormat::values() const {
  if (value_bits == 16) return whole_elements(header_bytes(), 2, super_k(), nr);
  return {planes_from(header_bytes(), super_k(), value_bits, word_bytes, nr), 0, value_bits, bias,
          super_k()};
}

PackedField CompressedFormat::sub_scales() const {
  int64_t offset = nr * (scale_bytes + zero_bytes);
  return {planes_from(offset, sub_blocks, sub_scale_bits + sub_minimum_bits, 1, nr), 0,
          sub_scale_bits, sub_scale_bias, sub_blocks};
}

PackedField CompressedFormat::sub_minimums() const {
  return {sub_scales().planes, sub_scale_bits, sub_minimum_bits, sub_minimum_bias, sub_blocks};
}

std::vector<PackedField> CompressedFormat::fields() const {
  std::vector all{values(), whole_elements(0, scale_bytes, 1, nr),
                  whole_elements(nr * scale_bytes, zero_bytes, 1, nr), sub_scales(),
                  sub_minimums()};
  std::erase_if(all, [](const PackedField &field) { return field.bits == 0; });
  return all;
}

std::string CompressedFormat::key(const StridedView &view) const {
  // This stops compiling if a field is added and left out of the key.
  const auto &[a, b, c, d, e, f, g, h, i, j, l, m, n] = *this;
  return layout_key("compressed planes", view.shape, view.strides, view.offset, a, b, c, d, e, f, g,
                    h, i, j, l, m, n);
}

void CompressedFormat::write(const std::vector<Array> &sources, const StridedView &view,
                             std::byte *target) const {
  for (size_t i = 0; const PackedField &field : fields()) {
    StridedView dense = StridedView::dense({k / super_k() * field.rows, view.shape.back()});
    write_operand(sources[i], MatrixLayout(i == 0 ? view : dense), *this, field, target);
    ++i;
  }
}

bool has_many(const Tensor &parameter) {
  return parameter && element_count(parameter.shape()) != 1;
}

std::vector<Tensor> packed_operands(const NestedLoad &op) {
  std::vector<Tensor> operands{op.x};
  if (op.scale) operands.push_back(op.scale);
  if (has_many(op.zero_point)) operands.push_back(op.zero_point);
  if (op.minimum) operands.push_back(op.minimum);
  if (op.sub_scales) operands.push_back(op.sub_scales->x);
  if (op.sub_minimums) operands.push_back(op.sub_minimums->x);
  return operands;
}

int unsigned_bias(DType dtype) {
  return dtype_bits(dtype) < 8 && is_signed_integer(dtype) ? 1 << (dtype_bits(dtype) - 1) : 0;
}

} // namespace sartor::codegen::cpu
