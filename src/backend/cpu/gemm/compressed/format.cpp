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

/// Writes one row of one panel. `source` holds a value every `step` elements.
void write_panel_row(const std::byte *source, int64_t step, int64_t count, int64_t bits, int bias,
                     int shift, std::byte *target) {
  if (bits == 16)
    for (int64_t i = 0; i < count; ++i) std::memcpy(target + 2 * i, source + 2 * i * step, 2);
  else if (bits == 8)
    for (int64_t i = 0; i < count; ++i) target[i] = source[i * step];
  else
    for (int64_t i = 0; i < count; ++i)
      target[i * bits] |= ((source[i * step] ^ static_cast<std::byte>(bias)) &
                           static_cast<std::byte>((1 << bits) - 1))
                          << shift;
}

} // namespace

CompressedFormat CompressedFormat::of(const ops::DequantizeLoad &op, int64_t k, int64_t nr) {
  return {nr,
          k,
          op.scale ? k / op.scale.dim(0).value() : k,
          dtype_bits(op.x.dtype()),
          op.scale ? dtype_size(op.scale.dtype()) : 0,
          has_many(op.zero_point) ? dtype_size(op.zero_point.dtype()) : 0};
}

int64_t CompressedFormat::total_bytes(int64_t columns) const {
  return ceil_divide(columns, nr) * panel_bytes();
}

int64_t CompressedFormat::row_offset(int64_t row) const {
  int64_t group = row % block_k / compressed_rows, within = row % compressed_rows;
  int64_t byte = value_bits == 2   ? within / 4
                 : value_bits == 4 ? within % 4
                                   : within * nr * value_bits / 8;
  return row / block_k * block_bytes() + header_bytes() + group * group_bytes() + byte;
}

int64_t CompressedFormat::column_offset(int64_t column) const {
  return column / nr * panel_bytes() + column % nr * (value_bits < 8 ? value_bits : value_bits / 8);
}

int CompressedFormat::shift_of(int64_t row) const {
  auto within = static_cast<int>(row % compressed_rows);
  return value_bits == 2 ? within % 4 * 2 : value_bits == 4 ? within / 4 * 4 : 0;
}

std::string CompressedFormat::key(const StridedView &view) const {
  // This stops compiling if a field is added and left out of the key.
  const auto &[a, b, c, d, e, f] = *this;
  return layout_key("compressed", view.shape, view.strides, view.offset, a, b, c, d, e, f);
}

void CompressedFormat::write(const std::vector<Array> &sources, const StridedView &view,
                             std::byte *target) const {
  MatrixLayout layout(view);
  for (size_t i = 1; i < sources.size(); ++i)
    write_header_rows(computed(sources[i]), *this, layout.columns,
                      target + (i == 1 ? 0 : nr * scale_bytes));
  Ints row_offsets(k);
  for (int64_t row = 0; row < k; ++row) row_offsets[row] = row_offset(row);
  int bias = unsigned_bias(sources[0].dtype());
  for_each_part(sources[0], layout, nr, [&](const MatrixPart &part) {
    for (int64_t column = part.first_column; column < part.end_column; column += nr) {
      std::byte *panel = target + column_offset(column);
      for (int64_t row = part.first_row; row < part.end_row; ++row)
        write_panel_row(part.address(row, column), layout.column_step,
                        std::min(nr, part.end_column - column), value_bits, bias, shift_of(row),
                        panel + row_offsets[row]);
    }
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
