#include "backend/cpu/row_blocks.h"

#include "support/integer.h"
#include "support/shape/polynomial.h"

namespace sartor::codegen::cpu {
namespace {

constexpr int64_t ample_work_items = 1024;
// For a smaller work item, the divisions that find its rows would show in the time.
constexpr int64_t min_divided_item_cycles = 2000;

} // namespace

bool RowSplit::is_useful(const Dim &matrices, const Dim &row_cycles) const {
  return !provably_at_most(ceil_divide(rows, tile_rows.max), blocks) &&
         !provably_at_most(ample_work_items, matrices * blocks * panels) &&
         !provably_at_most(rows * row_cycles, blocks * min_divided_item_cycles);
}

RowBlocks::RowBlocks(const Dim &rows, const TileRows &tile_rows, const Value &count)
    : max_tile_rows_(tile_rows.max), count_(count), rows_(count.code->size(rows)),
      tiles_(max((rows_ + (tile_rows.max - 1)) / tile_rows.max, 1)) {
  // With any tile height, blocks can always be equal. With one, whole tiles give the same blocks.
  are_equal_ = tile_rows.min == 1 || tile_rows.min == tile_rows.max
                   ? count.code->number(tile_rows.min == 1, DType::boolean)
                   : tile_rows.allow_equal_blocks(rows_, count);
}

std::pair<Value, Value> RowBlocks::locate(const Value &number) const {
  Value matrix = number / count_;
  return {matrix, number - matrix * count_};
}

Value RowBlocks::start_of(const Value &block) const {
  Value start = block * select(are_equal_, rows_, tiles_) / count_;
  // The tiles that lack a row are spread evenly.
  Value missing_rows = tiles_ * max_tile_rows_ - rows_;
  return select(are_equal_, start, start * max_tile_rows_ - start * missing_rows / tiles_);
}

std::pair<Value, Value> RowBlocks::rows_of(const Value &block) const {
  if (count_.known() == 1) return {rows_.code->size(0), rows_};
  Value first = start_of(block);
  return {first, start_of(block + 1) - first};
}

} // namespace sartor::codegen::cpu
