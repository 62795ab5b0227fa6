#include "backend/cpu/gemm/tile_output.h"

#include "backend/cpu/ir/narrowing.h"
#include "backend/cpu/loops/shuffles.h"
#include "support/platform/memory.h"
#include "support/shape/polynomial.h"

#include <bit>

namespace sartor::codegen::cpu {
namespace {

// A costlier epilogue runs in a loop over the tile in memory: in registers, its constants would
// spill the accumulators, and its code would be repeated for each accumulator.
constexpr int max_register_epilogue_cost = 10;
constexpr int64_t max_short_k = 128;

} // namespace

TileOutput::TileOutput(Kernel &kernel, const Contraction &contraction, const Tiling &tiling)
    : code_(kernel.code), c_(contraction), t_(tiling), epilogue_(kernel), nr_(tiling.tile.nr()),
      column_axis_(std::ssize(c_.shape) - 1),
      row_axes_(merge_axes(c_.shape, c_.row_axes(), epilogue_.views())) {}

/// Whether the panel is statically known to be the last.
bool TileOutput::is_last_panel(const PanelColumns &panel) const {
  bool is_narrow = panel.vectors != t_.tile.vectors;
  return c_.weights.columns().is_constant() && (t_.panels == 1 || is_narrow);
}

/// The columns that an epilogue on the registers stores: the full tile width, or the exact
/// remainder in the last panel.
int64_t TileOutput::live_columns(const PanelColumns &panel) const {
  return is_last_panel(panel) ? (c_.weights.columns().value() - 1) % nr_ + 1
                              : int64_t{panel.vectors} * t_.tile.lanes;
}

/// The run-time condition that the panel has `live_columns`.
Value TileOutput::has_live_columns(const PanelColumns &panel) const {
  const Dim &columns = c_.weights.columns();
  if (is_last_panel(panel) || columns % nr_ == 0 ||
      (columns.is_constant() && t_.tile.narrow_vectors > 0))
    return code_.number(true, DType::boolean);
  return panel.first + live_columns(panel) <= code_.size(columns);
}

Value TileOutput::can_finish_from_registers(const PanelColumns &panel, const RowTiles &tiles,
                                            const Value &mr) const {
  if (epilogue_.cost() > max_register_epilogue_cost) return code_.number(false, DType::boolean);
  Value fits = has_live_columns(panel);
  return tiles.is_known() ? fits : fits & equal_to(mr, t_.tile.mr);
}

Position TileOutput::position_of(const PanelColumns &panel, const Value &row,
                                 const Value &column) const {
  return (panel.batch + Position::of(row, row_axes_)).at(column_axis_, panel.group_first + column);
}

std::vector<Expression::Place>
TileOutput::places_of(const PanelColumns &panel, const Value &first_row, const Values &sums) const {
  int lanes = t_.tile.lanes;
  int64_t live = live_columns(panel);
  std::vector<Expression::Place> places;
  bool stores_bytes = epilogue_.accesses().back().base.dtype == DType::uint8 &&
                      epilogue_.is_plain_along(column_axis_);
  Position row;
  for (int64_t i = 0; i < std::ssize(sums); ++i) {
    int64_t column = i % panel.vectors * lanes;
    if (column >= live) continue;
    // The constant comes last, so that a row's addresses differ only in their displacements.
    if (column == 0) row = position_of(panel, first_row + i / panel.vectors, panel.first);
    Position position = row.at(column_axis_, code_.size(column));
    // Several registers are narrowed to bytes faster together.
    auto count = std::bit_floor(static_cast<uint64_t>((live - column) / lanes));
    if (int width = static_cast<int>(count) * lanes;
        stores_bytes && can_pack_to_bytes(code_.target, width)) {
      places.push_back(
          {position, {column_axis_, width}, concatenated(sublist(sums, i, i + width / lanes))});
      i += static_cast<int64_t>(count) - 1;
      continue;
    }
    Value mask =
        live - column < lanes ? code_.first_lanes(code_.size(live - column), lanes) : Value();
    places.push_back({position, {column_axis_, lanes, mask}, sums[i]});
  }
  return places;
}

void TileOutput::finish_from_registers(const PanelColumns &panel, const Value &first_row,
                                       const Values &sums) const {
  for (const auto &[position, lanes, sum] : places_of(panel, first_row, sums))
    epilogue_.emit(position, lanes, sum);
}

void TileOutput::finish_from_memory(const PanelColumns &panel, const Value &first_row,
                                    const Value &mr, const Pointer &saved) const {
  int lanes = t_.tile.lanes;
  auto by_rows = [&] {
    code_.loop(0, mr, 1, [&](const Value &row) {
      epilogue_.emit_together(
          places_of(panel, first_row + row, load_vectors(saved + row * nr_, panel.vectors, lanes)));
    });
  };
  auto by_vectors = [&] {
    Value end_column = min(panel.first + nr_, code_.size(c_.weights.columns()));
    Span span{{c_.weights.columns(), column_axis_}, panel.first, end_column};
    code_.loop(0, mr, 1, [&](const Value &row) {
      Pointer saved_row = saved + (row * nr_ - panel.first);
      for_each_vector(span, lanes, [&](const Value &column, const Lanes &where) {
        epilogue_.emit(position_of(panel, first_row + row, column), where,
                       (saved_row + column).load(lanes));
      });
    });
  };
  // GEMV has no tile, and so no number of vectors.
  if (epilogue_.cost() <= max_register_epilogue_cost || panel.vectors == 0) return by_vectors();
  code_.when(has_live_columns(panel), by_rows, by_vectors);
}

bool TileOutput::has_short_k() const { return provably_at_most(c_.total_k(), max_short_k); }

/// The epilogue's accesses that touch different cache lines for each row: the result and any
/// residual.
std::vector<Access> TileOutput::row_accesses() const {
  std::vector<Access> accesses = epilogue_.accesses();
  std::erase_if(accesses, [&](const Access &access) {
    const Shape &strides = access.view.strides;
    return row_axes_.empty() || strides.back() != 1 || strides[row_axes_.back().axis] == 0;
  });
  return accesses;
}

void TileOutput::prefetch_row(const Access &access, const PanelColumns &panel,
                              const Value &row) const {
  Pointer first = access.base + position_of(panel, row, panel.first).offset_in(code_, access.view);
  for (int64_t column = 0; column < int64_t{panel.vectors} * t_.tile.lanes;
       column += cache_line_bytes / dtype_size(first.dtype))
    (first + column).prefetch();
}

void TileOutput::prefetch_before_k_loop(const PanelColumns &panel, const Value &first_row,
                                        const Operand &mr, const Value &is_last_kc) const {
  if (has_short_k()) return;
  code_.when(is_last_kc, [&] {
    code_.loop(0, mr, 1, [&](const Value &row) {
      for (const Access &access : row_accesses()) prefetch_row(access, panel, first_row + row);
    });
  });
}

void TileOutput::prefetch_in_k_loop(const PanelColumns &panel, const Value &first_row, int64_t mr,
                                    Value iteration) const {
  Dim result_bytes = element_count(c_.shape) * dtype_size(c_.sum_type);
  if (!has_short_k() || provably_at_most(result_bytes, code_.target.cache_bytes)) return;
  std::vector<Access> accesses = row_accesses();
  bool has_time = t_.slice_k / k_unroll >= mr * std::ssize(accesses);
  for (const Access &access : accesses) {
    code_.when(is_within(iteration, code_.size(mr)),
               [&] { prefetch_row(access, panel, first_row + iteration); });
    if (has_time) iteration = iteration - mr;
  }
}

} // namespace sartor::codegen::cpu
