// Tiled attention with an online softmax (flash attention). A work item takes one block of rows
// through the keys, a tile of keys at a time, and skips the tiles that none of its rows can see.
//
// Everything is transposed, so that each lane holds one row: scores = keys x queries', and
// result' += values' x weights. Keys and values are then the GEMMs' left operands, which need no
// packing, and the softmax needs no horizontal reduction.
#include "backend/cpu/attention/problem.h"

#include "backend/cpu/gemm/register_tile.h"
#include "backend/cpu/loops/shuffles.h"
#include "support/integer.h"
#include "support/platform/memory.h"

namespace sartor::codegen::cpu {
namespace {

// A multiple of every MR and vector length, whose scores fit the L1 cache beside the queries.
constexpr int64_t tile_keys = 96;
constexpr int64_t softmax_unroll = 4;
constexpr int64_t cycles_per_weight_vector = 8;

class TiledAttention : public AttentionProblem {
public:
  explicit TiledAttention(Kernel &kernel)
      : AttentionProblem(kernel), kernel_(kernel), epilogue_(kernel),
        microkernel_(select_microkernel({DType::float32, DType::float32}, kernel.target)),
        wide_(tile_for(tile_keys * 2)), narrow_(tile_for(lanes)), nr_(wide_.nr()),
        queries_(floats(round_up(head_size, lanes) * nr_)), scores_(floats(tile_keys * nr_)),
        mixed_(floats(round_up(value_size, lanes) * nr_)), largest_(floats(nr_)),
        totals_(floats(nr_)), decay_(floats(nr_)),
        staging_(floats(lanes * round_up(std::max(head_size, value_size), lanes))),
        biases_(floats(op.mask ? nr_ * tile_keys : 0)),
        limits_(kernel.add_scratch(2 * nr_, DType::int64)) {}

  /// Rows go into blocks of NR. Each vector of rows that is left over is a block of its own.
  void generate() {
    Dim vectors = ceil_divide(rows, lanes);
    wide_blocks_ = vectors / wide_.vectors;
    narrow_blocks_ = vectors % wide_.vectors;
    Dim blocks = wide_blocks_ + narrow_blocks_;
    Dim cycles =
        matrices * vectors * keys * ((head_size + value_size) / 2 + cycles_per_weight_vector);
    kernel_.for_each_tile(matrices * blocks * (1 - splits_keys), cycles, [&](const Value &item) {
      auto [matrix, block] = split_index(item, blocks);
      Value wide_blocks = code.size(wide_blocks_);
      matrix_ = matrix;
      is_wide_ = narrow_blocks_ == 0 || wide_blocks_ == 0
                     ? code.number(narrow_blocks_ == 0, DType::boolean)
                     : block < wide_blocks;
      width_ = select(is_wide_, code.size(nr_), lanes);
      first_row_ = select(is_wide_, block * nr_, wide_blocks * nr_ + (block - wide_blocks) * lanes);
      pack_queries();
      attend(find_key_ranges());
      write_result();
    });
  }

private:
  /// The keys that some row of the block sees, and those that all its rows see.
  struct KeyRanges {
    Value first_any, end_any, first_all, end_all;
  };

  TileShape tile_for(int64_t columns) const {
    return TileShape::fitted(code.target, DType::float32, tile_keys, columns, microkernel_.limits);
  }
  Pointer floats(int64_t count) { return kernel_.add_scratch(count, DType::float32); }
  Value filled(double number) const { return code.number(number, DType::float32, lanes); }
  /// Lanes past the matrix's last row repeat that row.
  Value row_of(const Value &lane) const { return min(first_row_ + lane, code.size(rows) - 1); }
  void for_each_row_vector(const std::function<void(const Value &lane)> &body) const {
    code.loop(0, width_, lanes, body);
  }
  void with_tile_shape(const std::function<void(const TileShape &)> &body) const {
    code.when(is_wide_, [&] { body(wide_); }, [&] { body(narrow_); });
  }

  Values load_transposed(const Pointer &first, int64_t step) const {
    Values square;
    for (int i = 0; i < lanes; ++i) square.push_back((first + i * step).load(lanes));
    return transposed(square);
  }

  void pack_queries() const {
    int64_t step = round_up(head_size, lanes);
    for_each_row_vector([&](const Value &lane) {
      code.loop(0, lanes, 1, [&](const Value &i) {
        Position row = row_at(matrix_, row_of(lane + i));
        for_each_vector(Span::whole(code, {head_size, last}), lanes,
                        [&](const Value &index, const Lanes &where) {
                          (staging_ + (i * step + index)).store(scaled_query(row, index, where));
                        });
      });
      code.loop(0, step, lanes, [&](const Value &index) {
        store_rows(queries_ + (index * nr_ + lane), load_transposed(staging_ + index, step), 1,
                   nr_);
      });
    });
  }

  /// Also stores each row's own range in `limits_`.
  KeyRanges find_key_ranges() const {
    Value none = code.size(0), all = code.size(keys);
    if (!limits_keys()) return {none, all, none, all};
    Values ends = code.loop(0, width_, 1, {all, none, none, all},
                            [&](const Value &lane, const Values &so_far) {
                              auto [first, end] = visible_keys(matrix_, row_of(lane));
                              (limits_ + lane).store(first);
                              (limits_ + (lane + nr_)).store(end);
                              return Values{min(so_far[0], first), max(so_far[1], end),
                                            max(so_far[2], first), min(so_far[3], end)};
                            });
    return {ends[0], ends[1], ends[2], ends[3]};
  }

  /// A row whose keys all have a huge but finite negative bias still attends to them. That shows
  /// only at the end, so such a block runs again and skips only tiles of -infinity.
  void attend(const KeyRanges &ranges) const {
    if (!op.mask) return static_cast<void>(attend_once(ranges, {}));
    Value yes = code.number(true, DType::boolean), no = code.number(false, DType::boolean);
    code.loop(0, 2, 1, {yes}, [&](const Value &attempt, const Values &is_needed) {
      return code.branch(
          is_needed[0],
          [&] {
            Value has_skipped = attend_once(ranges, equal_to(attempt, 0));
            return code.loop(0, width_, lanes, {no}, [&](const Value &lane, const Values &again) {
              Value is_blind = any_lane((largest_ + lane).load(lanes) <= visible_score);
              return Values{again[0] | (has_skipped & is_blind)};
            });
          },
          [&] { return Values{no}; });
    });
  }

  /// Returns whether it skipped a tile that has a finite bias.
  Value attend_once(const KeyRanges &ranges, const Value &may_skip_finite) const {
    for_each_row_vector([&](const Value &lane) {
      (largest_ + lane).store(filled(lowest_score));
      (totals_ + lane).store(filled(0));
      code.loop(0, round_up(value_size, lanes), 1,
                [&](const Value &index) { (mixed_ + (index * nr_ + lane)).store(filled(0)); });
    });
    auto add_tile = [&](const Value &first, const Values &has_skipped) {
      Value count = min(ranges.end_any - first, tile_keys);
      MaskTile mask = op.mask ? read_mask(first, count) : MaskTile();
      Value skips = op.mask ? mask.is_hidden & (may_skip_finite | mask.is_infinite)
                            : code.number(false, DType::boolean);
      code.when(equal_to(skips, false), [&] {
        with_tile_shape([&](const TileShape &tile) { score_keys(tile, first, count); });
        if (op.softcap > 0)
          change_scores(count, [&](auto &, auto &, auto &x) { return capped(x); });
        if (op.mask) code.when(equal_to(mask.is_zero, false), [&] { add_biases(count); });
        if (limits_keys())
          code.when((first < ranges.first_all) | (ranges.end_all < first + count),
                    [&] { hide_keys(first, count); });
        update_softmax(count);
        with_tile_shape([&](const TileShape &tile) { mix_values(tile, first, count); });
      });
      return op.mask ? Values{has_skipped[0] | (skips & equal_to(mask.is_infinite, false))}
                     : has_skipped;
    };
    return code.loop(ranges.first_any, ranges.end_any, tile_keys,
                     {code.number(false, DType::boolean)}, add_tile)[0];
  }

  /// What holds for every bias in a tile: it is at most `hiding_bias`, it is -infinity, it is 0.
  struct MaskTile {
    Value is_hidden, is_infinite, is_zero;
  };

  /// Copies the tile's biases to `biases_`, as [NR, keys].
  MaskTile read_mask(const Value &first, const Value &count) const {
    Value whole = count - split_index(count, lanes).second;
    Values holds(3, code.number(true, DType::boolean, lanes));
    holds = code.loop(0, width_, 1, holds, [&](const Value &lane, const Values &outer) {
      Position row = row_at(matrix_, row_of(lane));
      auto copy = [&](const Value &key, const Value &live, Values so_far) {
        Value entry = bias(row, first + key, live);
        (biases_ + (lane * tile_keys + key)).store(entry);
        Value kept = live ? select(live, entry, minus_infinity) : entry;
        return Values{so_far[0] & (kept <= hiding_bias), so_far[1] & equal_to(kept, minus_infinity),
                      so_far[2] & equal_to(live ? select(live, entry, 0) : entry, 0)};
      };
      Values inner = code.loop(0, whole, lanes, outer, [&](const Value &key, const Values &so_far) {
        return copy(key, {}, so_far);
      });
      return code.branch(
          whole < count, [&] { return copy(whole, code.first_lanes(count - whole, lanes), inner); },
          [&] { return inner; });
    });
    auto in_all = [](const Value &flags) {
      return equal_to(any_lane(equal_to(flags, false)), false);
    };
    return {in_all(holds[0]), in_all(holds[1]), in_all(holds[2])};
  }

  void add_biases(const Value &count) const {
    for_each_row_vector([&](const Value &lane) {
      code.loop(0, count, lanes, [&](const Value &key) {
        Values square = load_transposed(biases_ + (lane * tile_keys + key), tile_keys);
        for (int i = 0; i < lanes; ++i) {
          Pointer score = scores_ + ((key + i) * nr_ + lane);
          score.store(biased(score.load(lanes), square[i]));
        }
      });
    });
  }

  using ScoreChange = std::function<Value(const Value &lane, const Value &key, const Value &score)>;
  void change_scores(const Value &count, const ScoreChange &change) const {
    for_each_row_vector([&](const Value &lane) {
      code.loop(0, count, 1, [&](const Value &key) {
        Pointer score = scores_ + (key * nr_ + lane);
        score.store(change(lane, key, score.load(lanes)));
      });
    });
  }

  void hide_keys(const Value &first, const Value &count) const {
    change_scores(count, [&](const Value &lane, const Value &key, const Value &score) {
      Value is_seen = ((limits_ + lane).load(lanes) <= first + key) &
                      (first + key < (limits_ + (lane + nr_)).load(lanes));
      return select(is_seen, score, minus_infinity);
    });
  }

  void prefetch_rows(const Access &operand, int64_t size, const Value &first, int count) const {
    if (operand.view.strides[last] != 1) return;
    Value stride = code.size(operand.view.strides[last - 1]);
    Pointer start = start_of(operand, matrix_) + first * stride;
    code.loop(0, count, 1, [&](const Value &row) {
      for (int64_t index = 0; index < size; index += cache_line_bytes / dtype_size(start.dtype))
        (start + (row * stride + index)).prefetch();
    });
  }

  void score_keys(const TileShape &tile, const Value &first, const Value &count) const {
    Value stride = code.size(key.view.strides[last - 1]);
    Pointer start = start_of(key, matrix_) + first * stride;
    code.loop(0, count, tile.mr, [&](const Value &number) {
      prefetch_rows(key, head_size, first + number + 2 * tile.mr, tile.mr);
      prefetch_rows(value, value_size, first + number, tile.mr);
      code.free_vector_registers();
      TileOperands operands{microkernel_, {}, key.view.strides[last], queries_, nr_};
      for (int i = 0; i < tile.mr; ++i)
        operands.rows.push_back(start + min(number + i, count - 1) * stride);
      Values sums = accumulate_tile(Values(static_cast<size_t>(tile.mr) * tile.vectors, filled(0)),
                                    operands, code.size(head_size), k_unroll);
      store_rows(scores_ + number * nr_, sums, tile.vectors, nr_);
    });
  }

  /// Turns the tile's scores into weights, relative to each row's largest score so far. `decay_`
  /// gets the factor that brings the earlier tiles' sums to the same scale.
  void update_softmax(const Value &count) const {
    for_each_row_vector([&](const Value &lane) {
      auto score_at = [&](const Value &key) { return scores_ + (key * nr_ + lane); };
      Value padded =
          split_index(count + (softmax_unroll - 1), softmax_unroll).first * softmax_unroll;
      code.loop(count, padded, 1,
                [&](const Value &key) { score_at(key).store(filled(minus_infinity)); });
      auto fold_keys = [&](const Value &initial, const auto &fold, const auto &term) {
        return code.loop(0, padded, softmax_unroll, {initial},
                         [&](const Value &key, const Values &sum) {
                           Values terms;
                           for (int64_t i = 0; i < softmax_unroll; ++i)
                             terms.push_back(term(score_at(key + i)));
                           Value low = fold(terms[0], terms[1]);
                           return Values{fold(fold(low, fold(terms[2], terms[3])), sum[0])};
                         })[0];
      };
      // The maximum may drop a NaN, but the NaN returns through exp and the sum.
      Value before = (largest_ + lane).load(lanes);
      Value largest = fold_keys(
          before, [](const Value &a, const Value &b) { return max(a, b); },
          [&](const Pointer &score) { return score.load(lanes); });
      Value decay = attention_weight(before - largest);
      Value total =
          fold_keys((totals_ + lane).load(lanes) * decay, std::plus(), [&](const Pointer &score) {
            Value weight = attention_weight(score.load(lanes) - largest);
            score.store(weight);
            return weight;
          });
      (largest_ + lane).store(largest);
      (totals_ + lane).store(total);
      (decay_ + lane).store(decay);
    });
  }

  void mix_values(const TileShape &tile, const Value &first, const Value &count) const {
    const Shape &strides = value.view.strides;
    Pointer start = start_of(value, matrix_) + first * code.size(strides[last - 1]);
    RowTiles tiles(code.size(value_size), {value_size}, tile.mr);
    tiles.for_each([&](const RowTiles::Tile &columns) {
      tiles.dispatch_mr(columns.mr, [&](int mr) {
        code.free_vector_registers();
        Pointer saved = mixed_ + columns.first_row * nr_;
        Pointer column = start + columns.first_row * code.size(strides[last]);
        TileOperands operands{microkernel_, {}, strides[last - 1], scores_, nr_};
        Values sums;
        for (int i = 0; i < mr; ++i) {
          operands.rows.push_back(column + i * code.size(strides[last]));
          for (int lane = 0; lane < tile.nr(); lane += lanes)
            sums.push_back((saved + (i * nr_ + lane)).load(lanes) * (decay_ + lane).load(lanes));
        }
        store_rows(saved, accumulate_tile(sums, operands, count, 2), tile.vectors, nr_);
      });
    });
  }

  void write_result() const {
    int64_t step = round_up(value_size, lanes);
    for_each_row_vector([&](const Value &lane) {
      code.loop(0, step, lanes, [&](const Value &index) {
        store_rows(staging_ + index, load_transposed(mixed_ + (index * nr_ + lane), nr_), 1, step);
      });
      code.loop(0, min(code.size(rows) - first_row_ - lane, lanes), 1, [&](const Value &i) {
        Position row = row_at(matrix_, first_row_ + lane + i);
        Value total = (totals_ + (lane + i)).load();
        for_each_vector(Span::whole(code, {value_size, last}), lanes,
                        [&](const Value &index, const Lanes &where) {
                          Value mixed = (staging_ + (i * step + index)).load(lanes);
                          epilogue_.emit(row.at(last, index), where, normalized(mixed, total));
                        });
      });
    });
  }

  Kernel &kernel_;
  Epilogue epilogue_;
  const Microkernel &microkernel_;
  TileShape wide_, narrow_;
  int64_t nr_;
  Dim wide_blocks_, narrow_blocks_;
  /// Scratch with NR lanes in each row: [head size], [keys of a tile], [value size], and one each.
  Pointer queries_, scores_, mixed_, largest_, totals_, decay_;
  Pointer staging_, biases_, limits_;
  /// The work item that is being emitted. `width_` is its number of lanes.
  Value matrix_, is_wide_, width_, first_row_;
};

} // namespace

void generate_tiled_attention(Kernel &kernel) { TiledAttention(kernel).generate(); }

} // namespace sartor::codegen::cpu
