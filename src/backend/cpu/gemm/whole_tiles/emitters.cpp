#include "backend/cpu/gemm/whole_tiles/emitters.h"

#include "backend/cpu/gemm/register_tile.h"
#include "backend/cpu/matrix_instructions.h"

namespace sartor::codegen::cpu {
namespace {

/// Emits `body` for each number of groups of `group` rows up to `max_groups`, and a branch to the
/// smallest that covers `rows`.
void dispatch_row_groups(const Value &rows, int group, int max_groups,
                         const std::function<void(int)> &body) {
  if (max_groups == 1) return body(1);
  rows.code->when((max_groups - 1) * group < rows, [&] { body(max_groups); },
                  [&] { dispatch_row_groups(rows, group, max_groups - 1, body); });
}

constexpr int64_t bfmmla_lanes = 4, bfmmla_nr = bfmmla_tile.vectors * bfmmla_lanes;
constexpr int64_t bfmmla_column_pairs = bfmmla_nr / 2;

/// Adds the products of four elements of K. Each of `sums` holds two rows by two columns.
void add_bfmmla_run(Values &sums, const Pointer &data, const Pointer &weights) {
  Values rows =
      load_vectors(data.as(DType::int32), std::ssize(sums) / bfmmla_column_pairs, bfmmla_lanes);
  for (int64_t first = 0; first < bfmmla_column_pairs; first += 2) {
    Values columns = load_vectors(weights.as(DType::int32) + first * bfmmla_lanes, 2, bfmmla_lanes);
    for (int64_t column = 0; column < 2; ++column)
      for (int64_t row = 0; row < std::ssize(rows); ++row) {
        Value &sum = sums[row * bfmmla_column_pairs + first + column];
        sum = add_matrix_product_bfmmla(sum, rows[row], columns[column]);
      }
    scheduling_barrier(sums);
  }
}

void store_bfmmla_sums(const Values &sums, const WholeTileOperands &operands) {
  for (int64_t i = 0; i < std::ssize(sums); i += 2)
    for (int64_t half = 0; half < 2; ++half) {
      int64_t row = i / bfmmla_column_pairs * 2 + half, column = i % bfmmla_column_pairs * 2;
      Value x =
          shuffled(sums[i], sums[i + 1], {2 * half, 2 * half + 1, 2 * half + 4, 2 * half + 5});
      if (operands.initial.handle)
        x = x + (operands.initial + operands.initial_stride * row + column).load(bfmmla_lanes);
      (operands.sums + (row * bfmmla_nr + column)).store(x);
    }
}

/// Multiplies `row_tiles` tile registers of data by two of weights.
void multiply_amx_rows(const WholeTileOperands &operands, int row_tiles) {
  Code &code = code_of(operands.steps);
  constexpr int first_data = 4, first_weights = 6;
  constexpr int64_t rows = AmxTiles::rows, bytes = AmxTiles::row_bytes, lanes = bytes / 4;
  AmxTiles tiles(code);
  for (int tile = 0; tile < 2 * row_tiles; ++tile) {
    if (!operands.initial.handle) {
      tiles.zero(tile);
      continue;
    }
    Pointer first =
        operands.initial + operands.initial_stride * (tile / 2 * rows) + tile % 2 * lanes;
    tiles.load(tile, first, operands.initial_stride * 4);
  }
  code.loop(0, operands.steps, 1, [&](const Value &number) {
    WholeTileOperands::Step step = operands.step(number);
    // Tile registers are not renamed, so each load comes just before its first use.
    for (int row = 0; row < row_tiles; ++row) {
      Pointer data = step.data.as(DType::uint8) + row * rows * bytes;
      tiles.load(first_data + row, data, code.size(bytes));
      for (int column = 0; column < 2; ++column) {
        Pointer weights = step.weights.as(DType::uint8) + column * bytes;
        if (row == 0) tiles.load(first_weights + column, weights, code.size(2 * bytes));
        tiles.multiply_add(operands.dtype, 2 * row + column, first_data + row,
                           first_weights + column);
      }
    }
  });
  for (int tile = 0; tile < 2 * row_tiles; ++tile) {
    Pointer first = operands.sums + (tile / 2 * rows * 2 + tile % 2) * lanes;
    tiles.store(tile, first, code.size(2 * bytes));
  }
}

} // namespace

void multiply_bfmmla_tile(const WholeTileOperands &operands) {
  Code &code = code_of(operands.steps);
  dispatch_row_groups(operands.rows, 2, bfmmla_tile.mr / 2, [&](int row_pairs) {
    Values sums(row_pairs * bfmmla_column_pairs, code.number(0, DType::float32, bfmmla_lanes));
    sums = code.loop(0, operands.steps, 1, sums, [&](const Value &number, Values carried) {
      WholeTileOperands::Step step = operands.step(number);
      for (int64_t k = 0; k < bfmmla_tile.step; k += bfmmla_tile.data_run) {
        Pointer data = step.data.as(DType::uint16) + k * bfmmla_tile.mr;
        add_bfmmla_run(carried, data, step.weights.as(DType::uint16) + k * bfmmla_nr);
      }
      return carried;
    });
    store_bfmmla_sums(sums, operands);
  });
}

void multiply_amx_tile(const WholeTileOperands &operands) {
  dispatch_row_groups(operands.rows, AmxTiles::rows, 2,
                      [&](int row_tiles) { multiply_amx_rows(operands, row_tiles); });
}

KSlices amx_byte_slices(const Dim &k) {
  int64_t indices = k.value() / amx_byte_tile.weight_run;
  return {1, indices, indices};
}

} // namespace sartor::codegen::cpu
