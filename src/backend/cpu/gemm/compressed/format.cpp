#include "backend/cpu/gemm/compressed/format.h"

#include "backend/common/plan/constant_packer.h"
#include "support/integer.h"

namespace sartor::codegen::cpu {
namespace {

/// Copies scales or zero points of shape [blocks, N] to `target` within each block's header.
void write_header_rows(const Array &parameter, const CompressedFormat &format, int64_t columns,
                       std::byte *target) {
  int64_t size = dtype_size(parameter.dtype());
  const std::byte *source = parameter.bytes();
  for (int64_t column = 0; column < columns; column += format.nr)
    for (int64_t block = 0; block < format.k / format.block_k; ++block) {
      std::memcpy(target, source + (block * columns + column) * size,
                  std::min(format.nr, columns - column) * size);
      target += format.block_bytes();
    }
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

/// Where one row of the matrix goes in each panel.
struct RowPlace {
  int64_t offset, high_offset;
  BitField low, high;
};

/// Writes as many rows at a time as a `Unit` has bytes.
template <typename Unit>
void write_part(const MatrixPart &part, const CompressedFormat &format,
                const std::vector<RowPlace> &places, std::byte *target) {
  int64_t step = part.layout.column_step, stride = format.word_bytes;
  for (int64_t column = part.first_column; column < part.end_column; column += format.nr) {
    std::byte *panel = target + format.column_offset(column);
    int64_t count = std::min(format.nr, part.end_column - column);
    for (int64_t row = part.first_row; row < part.end_row; row += sizeof(Unit)) {
      const std::byte *source = part.address(row, column);
      const RowPlace &place = places[row];
      if (format.value_bits == 16)
        for (int64_t i = 0; i < count; ++i)
          std::memcpy(panel + place.offset + 2 * i, source + 2 * i * step, 2);
      else
        write_field<Unit>(source, step, count, place.low, stride, panel + place.offset);
      if (format.high_bits > 0)
        write_field<Unit>(source, step, count, place.high, stride, panel + place.high_offset);
    }
  }
}

} // namespace

CompressedFormat CompressedFormat::of(const ops::DequantizeLoad &op, int64_t k, int64_t nr) {
  int64_t bits = dtype_bits(op.x.dtype());
  return {nr,
          k,
          op.scale ? k / op.scale.dim(0).value() : k,
          bits,
          op.scale ? dtype_size(op.scale.dtype()) : 0,
          has_many(op.zero_point) ? dtype_size(op.zero_point.dtype()) : 0,
          bits < 8 ? bits : bits / 8,
          unsigned_bias(op.x.dtype())};
}

CompressedFormat CompressedFormat::for_dot_products(const ops::DequantizeLoad &op, int64_t k,
                                                    int64_t nr, DType bytes) {
  CompressedFormat format = of(op, k, nr);
  format.word_bytes = 4;
  if (op.value_bits > 0) {
    format.value_bits = 4;
    format.high_bits = static_cast<int>(op.value_bits - 4);
  }
  if (format.value_bits == 8 && op.x.dtype() != bytes)
    format.bias = op.x.dtype() == DType::int8 ? 128 : -128;
  return format;
}

int64_t CompressedFormat::total_bytes(int64_t columns) const {
  return ceil_divide(columns, nr) * panel_bytes();
}

int64_t CompressedFormat::row_offset(int64_t row) const {
  int64_t group = row % block_k / compressed_rows, within = row % compressed_rows;
  int64_t per_word = word_bytes * 8 / value_bits;
  int64_t byte = value_bits == 2 ? within / 4 : within % per_word % word_bytes;
  byte += within / per_word * nr * word_bytes;
  return row / block_k * block_bytes() + header_bytes() + group * group_bytes() + byte;
}

int64_t CompressedFormat::column_offset(int64_t column) const {
  return column / nr * panel_bytes() + column % nr * word_bytes;
}

int CompressedFormat::shift_of(int64_t row) const {
  auto within = static_cast<int>(row % compressed_rows);
  return value_bits == 2 ? within % 4 * 2 : value_bits == 4 ? within / 4 * 4 : 0;
}

int64_t CompressedFormat::high_offset(int64_t row) const {
  int64_t word = row % block_k * high_bits / 32;
  return row / block_k * block_bytes() + parameter_bytes() + word * nr * word_bytes + row % 4;
}

int CompressedFormat::high_shift_of(int64_t row) const {
  return static_cast<int>(row % block_k / 4 * high_bits % 8);
}

std::string CompressedFormat::key(const StridedView &view) const {
  // This stops compiling if a field is added and left out of the key.
  const auto &[a, b, c, d, e, f, g, h, i] = *this;
  return layout_key("compressed", view.shape, view.strides, view.offset, a, b, c, d, e, f, g, h, i);
}

void CompressedFormat::write(const std::vector<Array> &sources, const StridedView &view,
                             std::byte *target) const {
  MatrixLayout layout(view);
  for (size_t i = 1; i < sources.size(); ++i)
    write_header_rows(computed(sources[i]), *this, layout.columns,
                      target + (i == 1 ? 0 : nr * scale_bytes));
  std::vector<RowPlace> places;
  places.reserve(k);
  bool is_k_contiguous = true;
  for (int64_t row = 0; row < k; ++row) {
    places.push_back({row_offset(row),
                      high_offset(row),
                      {bias, 0, static_cast<int>(value_bits), shift_of(row)},
                      {0, 4, high_bits, high_shift_of(row)}});
    is_k_contiguous = is_k_contiguous && layout.row_starts[row] == layout.row_starts[0] + row;
  }
  for_each_part(sources[0], layout, nr, [&](const MatrixPart &part) {
    if (word_bytes == 4 && is_k_contiguous && part.end_row - part.first_row == k)
      write_part<uint32_t>(part, *this, places, target);
    else
      write_part<uint8_t>(part, *this, places, target);
  });
}

bool has_many(const Tensor &parameter) {
  return parameter && element_count(parameter.shape()) != 1;
}

std::vector<Tensor> packed_operands(const ops::DequantizeLoad &op) {
  std::vector<Tensor> operands{op.x};
  if (op.scale) operands.push_back(op.scale);
  if (has_many(op.zero_point)) operands.push_back(op.zero_point);
  return operands;
}

int unsigned_bias(DType dtype) {
  return dtype_bits(dtype) < 8 && is_signed_integer(dtype) ? 1 << (dtype_bits(dtype) - 1) : 0;
}

} // namespace sartor::codegen::cpu
