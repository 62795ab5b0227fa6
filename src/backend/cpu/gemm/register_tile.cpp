#include "backend/cpu/gemm/register_tile.h"

#include "backend/cpu/iteration.h"
#include "support/integer.h"
#include "support/platform/memory.h"

namespace sartor::codegen::cpu {
namespace {

// Each row of a tile takes an address register.
constexpr int64_t max_mr = 8;
constexpr int max_vectors = 4;
// Enough to keep two FMA pipes with a latency of four cycles busy.
constexpr double min_accumulators = 8;
constexpr int64_t guessed_tiles = 2, small_block_tiles = 4;
constexpr double load_cost = 0.3;
// A narrow tile doubles a kernel's code, so it must save more than this fraction of the time.
constexpr double narrow_tile_cost = 0.02;

/// The cost of one k index for one row, in multiply-adds.
double cost_per_k(int64_t mr, int64_t vectors) {
  double multiplies = std::max(static_cast<double>(mr * vectors), min_accumulators);
  return (multiplies + load_cost * static_cast<double>(mr + vectors)) / static_cast<double>(mr);
}

void accumulate_k(Values &sums, const TileOperands &operands, const Value &k) {
  Values columns = load_vectors(operands.weights + k * operands.weight_k_stride,
                                std::ssize(sums) / std::ssize(operands.rows), sums[0].lanes);
  add_outer_product(operands.microkernel, sums, operands.rows,
                    k * k.code->size(operands.data_k_stride), columns);
}

} // namespace

int max_k_unroll(size_t accumulators) {
  constexpr size_t min_large_tile = 15;
  return accumulators >= min_large_tile ? k_unroll / 2 : k_unroll;
}

void add_outer_product(const Microkernel &microkernel, Values &sums,
                       const std::vector<Pointer> &rows, const Value &offset,
                       const Values &columns) {
  DType dtype = sums[0].dtype;
  auto sum = sums.begin();
  for (const Pointer &row : rows) {
    Value element = splat((row + offset).as(dtype).load(), sum->lanes);
    for (const Value &column : columns) {
      *sum = microkernel.multiply_add(*sum, element, column);
      // Without the barrier, LLVM computes all rows' products first and spills accumulators.
      if (microkernel.kr > 1) scheduling_barrier({*sum});
      ++sum;
    }
  }
}

int64_t max_tile_rows(const Target &target, int vectors, const TileLimits &limits) {
  return std::min((target.vector_registers - vectors - limits.spare_registers) / vectors, max_mr);
}

TileShape TileShape::fitted(const Target &target, DType dtype, const Dim &rows, const Dim &columns,
                            const TileLimits &limits) {
  TileShape best{.lanes = target.lanes(dtype)};
  int64_t needed = columns.is_constant()
                       ? std::max<int64_t>(ceil_divide(columns.value(), best.lanes), 1)
                       : int64_t{max_vectors} * (max_vectors - 1);
  double min_cost = std::numeric_limits<double>::infinity();
  int64_t widest = std::min<int64_t>(max_vectors, target.vector_registers / limits.gemv_registers);
  for (int vectors = 1; vectors <= widest; ++vectors) {
    int64_t mr = max_tile_rows(target, vectors, limits);
    if (rows.is_constant()) mr = std::clamp<int64_t>(rows.value(), 1, mr);
    auto [panels, left] = std::div(needed, int64_t{vectors});
    for (int64_t narrow : {int64_t{0}, left}) {
      double cost = static_cast<double>(panels) * cost_per_k(mr, vectors);
      if (left > 0) cost += cost_per_k(mr, narrow > 0 ? narrow : vectors);
      if (narrow > 0) cost *= 1 + narrow_tile_cost;
      if (cost >= min_cost || (narrow > 0 && panels == 0)) continue;
      min_cost = cost;
      best.vectors = vectors;
      best.mr = static_cast<int>(mr);
      best.narrow_vectors = columns.is_constant() ? static_cast<int>(narrow) : vectors / 2;
    }
  }
  return best;
}

Prefetch Prefetch::share(const Pointer &upcoming, int64_t row_bytes, const Value &k_count,
                         const Value &number, const RowTiles &tiles) {
  // Memory cannot deliver more than one cache line per k index.
  Value bytes_per_k = min(cache_line_bytes, (row_bytes - 1) / max(tiles.tiles, 1) + 1);
  int64_t interval = k_unroll;
  while (interval > 1 && interval * row_bytes > cache_line_bytes * tiles.usual_tiles) interval /= 2;
  return Prefetch{upcoming.as(DType::uint8), opaque(bytes_per_k), interval}.after(number * k_count);
}

Prefetch Prefetch::after(const Value &k_count) const {
  return bytes_per_k ? Prefetch{start + k_count * bytes_per_k, bytes_per_k, interval} : *this;
}

Values accumulate_tile(const Values &sums, const TileOperands &operands, const Value &k_count,
                       int unroll) {
  Code &code = code_of(k_count);
  const Prefetch &prefetch = operands.prefetch;
  unroll = std::min(unroll, max_k_unroll(sums.size()));
  auto k_loop = [&](const Values &initial, const Operand &begin, const Operand &end,
                    int64_t count) {
    return code.loop(begin, end, count, initial, [&](const Value &first, Values carried) {
      if (operands.on_iteration && count == unroll)
        operands.on_iteration(split_index(first, count).first);
      Value fetched = carried.back();
      carried.pop_back();
      for (int64_t i = 0; i < count; ++i) {
        accumulate_k(carried, operands, first + i);
        if (count > 1) scheduling_barrier(carried);
        if (!prefetch.bytes_per_k || i % prefetch.interval != 0) continue;
        (prefetch.start + fetched).prefetch();
        fetched = fetched + prefetch.bytes_per_k * std::min(prefetch.interval, count - i);
      }
      carried.push_back(fetched);
      return carried;
    });
  };
  // The prefetch offset is loop-carried with the sums, which saves a multiply per k index.
  Values state = joined(sums, Values{code.size(0)});
  if (std::optional<int64_t> known = k_count.known(); known && *known > 0 && *known < unroll)
    unroll = static_cast<int>(*known);
  Value unrolled = k_count - split_index(k_count, unroll).second;
  state = k_loop(state, 0, unrolled, unroll);
  if (unroll > 1) state = k_loop(state, unrolled, k_count, 1);
  state.pop_back();
  return state;
}

Values accumulate_tile_streamed(const Values &sums, const TileOperands &operands, int64_t k_count,
                                int64_t streams) {
  Code &code = code_of(sums[0]);
  int64_t part = k_count / streams;
  return code.loop(0, part, 1, sums, [&](const Value &first, const Values &outer) {
    return code.loop(first, first + k_count, part, outer, [&](const Value &k, Values carried) {
      accumulate_k(carried, operands, k);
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

Values TileHeights::sums(const std::function<Values(int)> &body) const {
  std::function<Values(size_t)> from = [&](size_t i) {
    auto padded = [&] {
      Values own = body(values[i]);
      own.resize(own.size() / values[i] * values[0],
                 mr.code->number(0, own[0].dtype, own[0].lanes));
      return own;
    };
    if (i + 1 == values.size()) return padded();
    return mr.code->branch(equal_to(mr, values[i]), padded, [&] { return from(i + 1); });
  };
  return from(0);
}

void TileHeights::for_rows(const Values &all_sums,
                           const std::function<void(int, const Values &)> &body) const {
  int64_t vectors = std::ssize(all_sums) / values[0];
  for (int first = 0; int end : values | std::views::reverse) {
    auto emit = [&] { body(first, sublist(all_sums, first * vectors, end * vectors)); };
    first == 0 ? emit() : mr.code->when(end <= mr, emit);
    first = end;
  }
}

RowTiles::RowTiles(const Value &count, const Shape &counts, int max_mr, bool fills_tiles)
    : tiles(split_index(count + (max_mr - 1), max_mr).first), first_tile(count.code->size(0)),
      end_tile(tiles),
      usual_tiles(counts[0].is_constant() ? ceil_divide(counts[0].value(), max_mr) : guessed_tiles),
      count_(count), max_mr_(max_mr), is_known_(to_static(counts)), fills_tiles_(fills_tiles) {
  for (int mr = max_mr; mr > 0; --mr) {
    auto has_mr = [&](const Dim &rows) {
      int64_t pieces = std::max<int64_t>(ceil_divide(rows.value(), max_mr), 1);
      return mr == ceil_divide(rows.value(), pieces) || mr == rows.value() / pieces;
    };
    if (!is_known_ || std::ranges::any_of(counts, has_mr)) mr_values_.push_back(mr);
  }
  if (is_known_) usual_heights_ = mr_values_.size();
}

void RowTiles::expect_small_blocks() { usual_tiles = std::min(usual_tiles, small_block_tiles); }

void RowTiles::allow_any_count() {
  expect_small_blocks();
  for (int mr = max_mr_; mr > 0; --mr)
    if (!contains(mr_values_, mr)) mr_values_.push_back(mr);
}

bool RowTiles::is_usual(int mr) const {
  return contains(std::span(mr_values_).first(usual_heights_), mr);
}

std::pair<Value, Value> RowTiles::even_cut() const {
  Value shorter = count_ / max(tiles, 1);
  return {shorter, count_ - shorter * tiles};
}

Value RowTiles::tile_at(const Value &row) const {
  if (fills_tiles_) return select(row < count_, row / max_mr_, tiles);
  auto [shorter, taller_tiles] = even_cut();
  return max(row / (shorter + 1), (row - taller_tiles) / max(shorter, 1));
}

Value RowTiles::start_of(const Value &number) const {
  if (fills_tiles_) return min(number * max_mr_, count_);
  auto [shorter, taller_tiles] = even_cut();
  return number * shorter + min(number, taller_tiles);
}

void RowTiles::for_each(const std::function<void(const Tile &)> &body) const {
  if (fills_tiles_)
    return count_.code->loop(first_tile, end_tile, 1, [&](const Value &number) {
      Value first_row = number * max_mr_;
      body({number, first_row, min(count_ - first_row, max_mr_)});
    });
  auto [shorter, taller_tiles] = even_cut();
  count_.code->loop(first_tile, end_tile, 1, [&](const Value &number) {
    Value mr = shorter + convert(number < taller_tiles, DType::int64);
    body({number, number * shorter + min(number, taller_tiles), mr});
  });
}

void RowTiles::dispatch_heights(const Value &mr,
                                const std::function<void(const TileHeights &)> &body) const {
  if (!is_known_ || mr_values_.empty())
    return dispatch_mr(mr, [&](int height) { body({mr, {height}}); });
  TileHeights heights{mr, mr_values_};
  std::ranges::sort(heights.values, std::greater());
  body(heights);
}

void RowTiles::dispatch_mr(const Value &mr, const std::function<void(int)> &body) const {
  std::function<void(size_t)> from = [&](size_t i) {
    if (i + 1 == mr_values_.size()) return body(mr_values_[i]);
    mr.code->when(equal_to(mr, mr_values_[i]), [&] { body(mr_values_[i]); }, [&] { from(i + 1); });
  };
  if (!mr_values_.empty()) from(0);
}

} // namespace sartor::codegen::cpu
