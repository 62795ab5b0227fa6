// Tiled attention with an online softmax (flash attention). A work item takes one block of rows
// through the keys, a tile of keys at a time, and skips the tiles that none of its rows can see.
//
// Everything is transposed, so that each lane holds one row: scores = keys x queries', and
// result' += values' x weights. Keys and values are then the GEMMs' left operands, which need no
// transposition, and the softmax needs no horizontal reduction.
//
// For many threads, the runtime may cut each block into parts, which are computed a vector of rows
// at a time. The whole block still decides which tiles are skipped and whether scores are rounded,
// so the bits do not depend on the parts. It is rotated to put that vector in the first lanes.
#include "backend/cpu/attention/mask_tiles.h"

#include "backend/cpu/loops/shuffles.h"
#include "support/integer.h"

namespace sartor::codegen::cpu {
namespace {

// NR is as wide as leaves a register tile about six rows.
constexpr int64_t registers_per_row_vector = 8;
constexpr int64_t cycles_per_weight_vector = 8;
// For `RowSplit`, in rows: a part packs the keys again, and its tile has more loads.
constexpr float attention_part_cost = 12;

class TiledAttention : public AttentionProblem {
public:
  explicit TiledAttention(Kernel &kernel)
      : AttentionProblem(kernel), kernel_(kernel), epilogue_(kernel),
        nr_(lanes * kernel.target.vector_registers / registers_per_row_vector),
        blocks_{nr_, floats(round_up(head_size, lanes) * nr_), floats(tile_keys * nr_),
                floats(round_up(value_size, lanes) * nr_), floats(nr_)},
        products_(attention_products(kernel, *this, blocks_)),
        wide_(shape_for(nr_, products_->microkernel().limits)),
        narrow_(shape_for(lanes, products_->microkernel().limits)), largest_(floats(nr_)),
        totals_(floats(nr_)),
        staging_(floats(lanes * round_up(std::max(head_size, value_size), lanes))),
        limits_(kernel.add_scratch(2 * nr_, DType::int64)) {}

  /// Rows go into blocks of NR. Each vector of rows that is left over is a block of its own.
  void generate() {
    Dim vectors = ceil_divide(rows, lanes);
    Dim wide_blocks = vectors / wide_.vectors, narrow_blocks = vectors % wide_.vectors;
    Dim blocks = wide_blocks + narrow_blocks;
    if (op.mask) mask_tiles_.emplace(kernel_, *this, blocks, nr_);
    Dim vector_cycles = keys * ((head_size + value_size) / 2 + cycles_per_weight_vector);
    RowSplit split{nr_, 1, 1, {lanes, lanes}, 0, attention_part_cost};
    bool splits = wide_blocks != 0 && split.is_useful(matrices * blocks, vector_cycles / lanes);
    Value part_count = splits ? kernel_.allow_row_split(split) : code.size(1);
    RowBlocks parts(nr_, split.tile_rows, part_count);
    Dim cycles = matrices * vectors * vector_cycles;
    kernel_.for_each_tile(matrices * blocks * (1 - splits_keys), cycles, [&](const Value &item) {
      auto [block, part] = parts.locate(item);
      auto [matrix, number] = split_index(block, blocks);
      Value wide_count = code.size(wide_blocks);
      Value is_full =
          narrow_blocks == 0 || wide_blocks == 0 ? flag(narrow_blocks == 0) : number < wide_count;
      Value first = select(is_full, number * nr_, wide_count * nr_ + (number - wide_count) * lanes);
      block_ = {
          matrix,      number, first, code.size(rows) - 1, select(is_full, code.size(nr_), lanes),
          code.size(0)};
      is_wide_ = splits ? is_full & equal_to(part_count, 1) : is_full;
      width_ = select(is_wide_, code.size(nr_), lanes);
      if (!splits) return run_rows();
      auto [begin, count] = parts.rows_of(part);
      code.loop(begin, min(begin + count, block_.width), width_, [&](const Value &rotation) {
        block_.rotation = rotation;
        run_rows();
      });
    });
  }

private:
  /// The keys that some row of the block sees, and those that all its rows see.
  struct KeyRanges {
    Value first_any, end_any, first_all, end_all;
  };

  TileShape shape_for(int64_t columns, const TileLimits &limits) const {
    TileShape shape{lanes, static_cast<int>(columns / lanes)};
    shape.mr = static_cast<int>(max_tile_rows(code.target, shape.vectors, limits));
    while (tile_keys % shape.mr != 0) --shape.mr;
    return shape;
  }
  Pointer floats(int64_t count) { return kernel_.add_scratch(count, DType::float32); }
  Value filled(double number) const { return code.number(number, DType::float32, lanes); }
  Value flag(bool value) const { return code.number(value, DType::boolean); }
  void for_each_row_vector(const std::function<void(const Value &lane)> &body) const {
    code.loop(0, width_, lanes, body);
  }
  void with_tile_shape(const std::function<void(const TileShape &)> &body) const {
    code.when(is_wide_, [&] { body(wide_); }, [&] { body(narrow_); });
  }

  void run_rows() const {
    products_->pack_matrix(block_.matrix);
    pack_queries(kernel_.may_round() ? block_.width : width_);
    attend(find_key_ranges());
  }

  void pack_queries(const Value &width) const {
    int64_t step = round_up(head_size, lanes);
    code.loop(0, width, lanes, [&](const Value &lane) {
      code.loop(0, lanes, 1, [&](const Value &i) {
        Position row = row_at(block_.matrix, block_.row_of(lane + i));
        for_each_vector(Span::whole(code, {head_size, last}), lanes,
                        [&](const Value &index, const Lanes &where) {
                          (staging_ + (i * step + index)).store(scaled_query(row, index, where));
                        });
      });
      code.loop(0, step, lanes, [&](const Value &index) {
        store_rows(blocks_.queries + (index * nr_ + lane),
                   load_transposed(staging_ + index, step, lanes), 1, nr_);
      });
    });
    products_->pack_queries(width);
  }

  /// Also stores each row's own range in `limits_`.
  KeyRanges find_key_ranges() const {
    Value none = code.size(0), all = code.size(keys);
    if (!limits_keys()) return {none, all, none, all};
    auto add_row = [&](const Value &lane, const Values &so_far) {
      auto [first, end] = visible_keys(block_.matrix, block_.row_of(lane));
      (limits_ + lane).store(first);
      (limits_ + (lane + nr_)).store(end);
      return Values{min(so_far[0], first), max(so_far[1], end), max(so_far[2], first),
                    min(so_far[3], end)};
    };
    Values ends = code.loop(0, block_.width, 1, {all, none, none, all}, add_row);
    return {ends[0], ends[1], ends[2], ends[3]};
  }

  /// A row whose keys all have a huge but finite negative bias still attends to them. That shows
  /// only at the end, so its vector's result comes from a second pass, which skips only tiles of
  /// -infinity.
  void attend(const KeyRanges &ranges) const {
    if (!mask_tiles_) {
      attend_once(ranges, {});
      return for_each_row_vector([&](const Value &lane) { write_result(lane); });
    }
    mask_tiles_->start(block_);
    // `pending` has a bit for the first lane of each vector that has no result yet.
    auto attempt = [&](const Value &number, const Value &pending) {
      Value has_skipped = attend_once(ranges, 0 < number);
      return code.loop(
          0, width_, lanes, {code.size(0)}, [&](const Value &lane, const Values &left) {
            Value again = has_skipped & any_lane((largest_ + lane).load(lanes) <= visible_score);
            Value bit = code.size(1) << lane;
            code.when(equal_to(again, false) & (0 < (pending & bit)), [&] { write_result(lane); });
            return Values{left[0] | select(again, bit, 0)};
          });
    };
    code.loop(0, 2, 1, {code.size(INT64_MAX)}, [&](const Value &number, const Values &pending) {
      return code.branch(
          0 < pending[0], [&] { return attempt(number, pending[0]); }, [&] { return pending; });
    });
  }

  /// Returns whether it skipped a tile that has a finite bias.
  Value attend_once(const KeyRanges &ranges, const Value &is_retry) const {
    for_each_row_vector([&](const Value &lane) {
      (largest_ + lane).store(filled(lowest_score));
      (totals_ + lane).store(filled(0));
      code.loop(0, round_up(value_size, lanes), 1, [&](const Value &index) {
        (blocks_.mixed + (index * nr_ + lane)).store(filled(0));
      });
    });
    auto visit = [&](const Value &first, const Values &has_skipped) {
      KeyTile tile{block_.matrix, first, min(ranges.end_any - first, tile_keys)};
      if (!mask_tiles_) return add_tile(tile, ranges, flag(false)), has_skipped;
      MaskTiles::Summary mask = mask_tiles_->summarize(block_, first, is_retry);
      Value skips = select(is_retry, mask.is_infinite, mask.is_hidden);
      code.when(skips, nullptr, [&] { add_tile(tile, ranges, equal_to(mask.is_zero, false)); });
      return Values{has_skipped[0] | (skips & equal_to(mask.is_infinite, false))};
    };
    Value first = split_index(ranges.first_any, tile_keys).first * tile_keys;
    return code.loop(first, ranges.end_any, tile_keys, {flag(false)}, visit)[0];
  }

  void add_tile(const KeyTile &tile, const KeyRanges &ranges, const Value &has_biases) const {
    products_->pack_tile(tile);
    with_tile_shape([&](const TileShape &shape) { products_->score_keys(shape, tile); });
    if (op.softcap > 0) change_scores(tile, [&](auto &, auto &, auto &x) { return capped(x); });
    RowBlock own = block_;
    own.width = width_;
    code.when(has_biases, [&] { mask_tiles_.value().add_biases(own, tile.count, blocks_.scores); });
    if (limits_keys())
      code.when((tile.first < ranges.first_all) | (ranges.end_all < tile.first + tile.count),
                [&] { hide_keys(tile); });
    for_each_row_vector([&](const Value &lane) { update_softmax(lane, tile.count); });
    with_tile_shape([&](const TileShape &shape) { mix_values(shape, tile); });
  }

  using ScoreChange = std::function<Value(const Value &lane, const Value &key, const Value &score)>;
  void change_scores(const KeyTile &tile, const ScoreChange &change) const {
    for_each_row_vector([&](const Value &lane) {
      code.loop(0, tile.count, 1, [&](const Value &key) {
        Pointer score = blocks_.scores + (key * nr_ + lane);
        score.store(change(lane, tile.first + key, score.load(lanes)));
      });
    });
  }

  void hide_keys(const KeyTile &tile) const {
    change_scores(tile, [&](const Value &lane, const Value &key, const Value &score) {
      Value is_seen = (limits_ + lane).load(lanes) <= key;
      return select(is_seen & (key < (limits_ + (lane + nr_)).load(lanes)), score, minus_infinity);
    });
  }

  /// Turns the tile's scores into weights, and brings the totals to their scale.
  void update_softmax(const Value &lane, const Value &count) const {
    int64_t unroll = wide_.vectors; // As many exponentials as the registers hold.
    auto score_at = [&](const Value &key) { return blocks_.scores + (key * nr_ + lane); };
    Value padded = split_index(count + (unroll - 1), unroll).first * unroll;
    code.loop(count, padded, 1,
              [&](const Value &key) { score_at(key).store(filled(minus_infinity)); });
    auto fold_keys = [&](const Value &initial, const auto &fold, const auto &change) {
      return code.loop(0, padded, unroll, {initial}, [&](const Value &key, const Values &sum) {
        Values terms;
        for (int64_t i = 0; i < unroll; ++i) terms.push_back(score_at(key + i).load(lanes));
        change(key, terms);
        for (int64_t half = unroll / 2; half > 0; half /= 2)
          for (int64_t i = 0; i < half; ++i) terms[i] = fold(terms[i], terms[i + half]);
        return Values{fold(terms[0], sum[0])};
      })[0];
    };
    // The maximum may drop a NaN, but the NaN returns through exp and the sum.
    Value before = (largest_ + lane).load(lanes);
    Value own = fold_keys(
        filled(lowest_score), [](const Value &a, const Value &b) { return max(a, b); },
        [](const Value &, Values &) {});
    Value largest = max(own, before);
    Value shift = products_->scales_tiles() ? own : largest;
    Value total = fold_keys(filled(0), std::plus(), [&](const Value &key, Values &terms) {
      for (Value &term : terms) term = attention_weight(term - shift);
      store_rows(score_at(key), terms, 1, nr_);
    });
    if (products_->scales_tiles()) {
      Value factor = attention_weight(own - largest);
      products_->pack_weights(lane, padded, total, factor);
      total = total * factor;
    }
    Value decay = attention_weight(before - largest);
    (largest_ + lane).store(largest);
    (totals_ + lane).store(fma((totals_ + lane).load(lanes), decay, total));
    (blocks_.decay + lane).store(decay);
  }

  void mix_values(TileShape shape, const KeyTile &tile) const {
    RowTiles tiles(code.size(value_size), {value_size}, shape.mr);
    tiles.for_each([&](const RowTiles::Tile &part) {
      tiles.dispatch_mr(part.mr, [&](int mr) {
        code.free_vector_registers();
        shape.mr = mr;
        store_rows(blocks_.mixed + part.first_row * nr_,
                   products_->mix_values(shape, tile, part.first_row), shape.vectors, nr_);
      });
    });
  }

  void write_result(const Value &lane) const {
    int64_t step = round_up(value_size, lanes);
    Value totals = (totals_ + lane).load(lanes);
    code.loop(0, step, lanes, [&](const Value &index) {
      Values square;
      for (int i = 0; i < lanes; ++i)
        square.push_back(
            normalized((blocks_.mixed + ((index + i) * nr_ + lane)).load(lanes), totals));
      store_rows(staging_ + index, transposed(square), 1, step);
    });
    Value first = block_.row_of(lane);
    code.loop(0, min(code.size(rows) - first, lanes), 1, [&](const Value &i) {
      Position row = row_at(block_.matrix, first + i);
      for_each_vector(Span::whole(code, {value_size, last}), lanes,
                      [&](const Value &index, const Lanes &where) {
                        epilogue_.emit(row.at(last, index), where,
                                       (staging_ + (i * step + index)).load(lanes));
                      });
    });
  }

  Kernel &kernel_;
  Epilogue epilogue_;
  int64_t nr_;
  AttentionBlocks blocks_;
  std::unique_ptr<AttentionProducts> products_;
  TileShape wide_, narrow_;
  /// For each row: its largest score and the sum of its weights so far.
  Pointer largest_, totals_;
  Pointer staging_, limits_;
  std::optional<MaskTiles> mask_tiles_;
  /// The work item that is being emitted.
  RowBlock block_;
  /// Whether it computes all NR lanes at once; and `width_`, the first lanes that it computes.
  Value is_wide_, width_;
};

} // namespace

void generate_tiled_attention(Kernel &kernel) { TiledAttention(kernel).generate(); }

} // namespace sartor::codegen::cpu
