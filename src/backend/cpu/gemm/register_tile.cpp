#include "backend/cpu/gemm/register_tile.h"

#include "backend/cpu/iteration.h"
#include "support/integer.h"
#include "support/platform/memory.h"

namespace sartor::codegen::cpu {
namespace {

// Each row of a tile takes an address register.
constexpr int64_t max_height = 8;
constexpr int max_vectors = 4;
// Two pipes, each four cycles deep.
constexpr double min_accumulators = 8;
constexpr int64_t guessed_tiles = 2;
constexpr double load_cost = 0.3;
// A narrow tile doubles a kernel's code, and must save more than this share of its time.
constexpr double narrow_tile_cost = 0.02;

/// The time of one step of one row, in multiply-adds.
double step_cost(int64_t height, int64_t vectors) {
  double multiplies = std::max(static_cast<double>(height * vectors), min_accumulators);
  return (multiplies + load_cost * static_cast<double>(height + vectors)) /
         static_cast<double>(height);
}

void add_numbered_step(Values &sums, const TileOperands &operands, const Value &step) {
  Values columns = load_vectors(operands.weights + step * operands.weight_step,
                                std::ssize(sums) / std::ssize(operands.rows), sums[0].lanes);
  add_step(sums, operands.rows, step * step.code->size(operands.data_step), columns);
}

} // namespace

void add_step(Values &sums, const std::vector<Pointer> &rows, const Value &offset,
              const Values &columns) {
  DType dtype = sums[0].dtype;
  auto sum = sums.begin();
  for (const Pointer &row : rows) {
    Value element = splat((row + offset).as(dtype).load(), sum->lanes);
    for (const Value &column : columns) {
      *sum = row.dtype == dtype          ? fma(element, column, *sum)
             : row.dtype == DType::int16 ? add_pair_products(*sum, element, column)
                                         : add_byte_products(*sum, element, column);
      // Or LLVM gathers the products of all rows, and spills the sums to hold them.
      if (row.dtype != dtype) scheduling_barrier({*sum});
      ++sum;
    }
  }
}

TileShape TileShape::fitted(const Target &target, DType dtype, const Dim &rows, const Dim &columns,
                            const TileLimits &limits) {
  TileShape best{.lanes = target.lanes(dtype)};
  int64_t needed = columns.is_constant()
                       ? std::max<int64_t>(ceil_divide(columns.value(), best.lanes), 1)
                       : int64_t{max_vectors} * (max_vectors - 1);
  double min_cost = std::numeric_limits<double>::infinity();
  for (int vectors = 1; vectors <= limits.vectors; ++vectors) {
    int64_t height = std::min(
        (target.vector_registers - vectors - limits.spare_registers) / vectors, max_height);
    if (rows.is_constant()) height = std::clamp<int64_t>(rows.value(), 1, height);
    auto [panels, left] = std::div(needed, int64_t{vectors});
    for (int64_t narrow : {int64_t{0}, left}) {
      double cost = static_cast<double>(panels) * step_cost(height, vectors);
      if (left > 0) cost += step_cost(height, narrow > 0 ? narrow : vectors);
      if (narrow > 0) cost *= 1 + narrow_tile_cost;
      if (cost >= min_cost || (narrow > 0 && panels == 0)) continue;
      min_cost = cost;
      best.vectors = vectors;
      best.height = static_cast<int>(height);
      best.narrow_vectors = columns.is_constant() ? static_cast<int>(narrow) : vectors / 2;
    }
  }
  return best;
}

Prefetch Prefetch::share(const Pointer &upcoming, int64_t row_bytes, const Value &steps,
                         const Value &number, const RowTiles &tiles) {
  // A line with each step is all that memory can deliver.
  Value step_bytes = min(cache_line_bytes, (row_bytes - 1) / max(tiles.tiles, 1) + 1);
  int64_t interval = k_unroll;
  while (interval > 1 && interval * row_bytes > cache_line_bytes * tiles.usual_tiles) interval /= 2;
  return Prefetch{upcoming.as(DType::uint8), opaque(step_bytes), interval}.after(number * steps);
}

Prefetch Prefetch::after(const Value &steps) const {
  return step_bytes ? Prefetch{start + steps * step_bytes, step_bytes, interval} : *this;
}

Values add_products(const Values &sums, const TileOperands &operands, const Value &steps,
                    int unroll) {
  Code &code = code_of(steps);
  const Prefetch &prefetch = operands.prefetch;
  auto add_steps = [&](const Values &initial, const Operand &begin, const Operand &end,
                       int64_t count) {
    return code.loop(begin, end, count, initial, [&](const Value &first, Values carried) {
      if (operands.on_iteration && count == unroll)
        operands.on_iteration(split_index(first, count).first);
      Value fetched = carried.back();
      carried.pop_back();
      for (int64_t i = 0; i < count; ++i) {
        add_numbered_step(carried, operands, first + i);
        if (count > 1) scheduling_barrier(carried);
        if (!prefetch.step_bytes || i % prefetch.interval != 0) continue;
        (prefetch.start + fetched).prefetch();
        fetched = fetched + prefetch.step_bytes * std::min(prefetch.interval, count - i);
      }
      carried.push_back(fetched);
      return carried;
    });
  };
  // The bytes prefetched so far are carried along with the sums, which saves a multiply each step.
  Values state = joined(sums, Values{code.size(0)});
  if (std::optional<int64_t> known = steps.known(); known && *known > 0 && *known < unroll)
    unroll = static_cast<int>(*known);
  Value unrolled = steps - split_index(steps, unroll).second;
  state = add_steps(state, 0, unrolled, unroll);
  if (unroll > 1) state = add_steps(state, unrolled, steps, 1);
  state.pop_back();
  return state;
}

Values add_streamed_products(const Values &sums, const TileOperands &operands, int64_t steps,
                             int64_t streams) {
  Code &code = code_of(sums[0]);
  int64_t part = steps / streams;
  return code.loop(0, part, 1, sums, [&](const Value &first, const Values &outer) {
    return code.loop(first, first + steps, part, outer, [&](const Value &step, Values carried) {
      add_numbered_step(carried, operands, step);
      return carried;
    });
  });
}

Values load_vectors(const Pointer &first, int64_t count, int lanes) {
  Values vectors;
  for (int64_t i = 0; i < count; ++i) vectors.push_back((first + i * lanes).load(lanes));
  return vectors;
}

void store_rows(const Pointer &first, const Values &sums, int vectors, int64_t row_step) {
  for (int64_t i = 0; i < std::ssize(sums); ++i)
    (first + (i / vectors * row_step + i % vectors * sums[i].lanes)).store(sums[i]);
}

RowTiles::RowTiles(const Value &count, const Shape &counts, int max_height)
    : tiles(split_index(count + (max_height - 1), max_height).first),
      usual_tiles(counts[0].is_constant() ? ceil_divide(counts[0].value(), max_height)
                                          : guessed_tiles),
      count_(count), is_known_(to_static(counts)) {
  for (int height = max_height; height > 0; --height) {
    auto has_height = [&](const Dim &rows) {
      int64_t pieces = std::max<int64_t>(ceil_divide(rows.value(), max_height), 1);
      return height == ceil_divide(rows.value(), pieces) || height == rows.value() / pieces;
    };
    if (!is_known_ || std::ranges::any_of(counts, has_height)) heights_.push_back(height);
  }
}

void RowTiles::for_each(const std::function<void(const Tile &)> &body) const {
  Value shorter = count_ / max(tiles, 1);
  Value taller_tiles = count_ - shorter * tiles;
  count_.code->loop(0, tiles, 1, [&](const Value &number) {
    Value height = shorter + convert(number < taller_tiles, DType::int64);
    body({number, number * shorter + min(number, taller_tiles), height});
  });
}

void RowTiles::at_height(const Value &height, const std::function<void(int)> &body) const {
  std::function<void(size_t)> from = [&](size_t i) {
    if (i + 1 == heights_.size()) return body(heights_[i]);
    height.code->when(
        equal_to(height, heights_[i]), [&] { body(heights_[i]); }, [&] { from(i + 1); });
  };
  if (!heights_.empty()) from(0);
}

} // namespace sartor::codegen::cpu
