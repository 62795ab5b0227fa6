#include "backend/cpu/attention/products.h"

#include "backend/cpu/gemm/rounded/block_scaling.h"
#include "support/integer.h"

namespace sartor::codegen::cpu {
namespace {

// Up to this product of the norms of a scaled query and a key, the rms error of their score in
// int16 is under 0.002.
constexpr double max_rounded_norms = 150;

/// Calls `multiply` with the numbers of each `mr` keys of the tile, and stores their scores.
/// Numbers past the tile's end repeat its last key.
void for_each_key_group(const TileShape &shape, const KeyTile &tile, const AttentionBlocks &blocks,
                        const std::function<Values(const Values &keys)> &multiply) {
  Code &code = code_of(tile.first);
  code.loop(0, tile.count, shape.mr, [&](const Value &number) {
    code.free_vector_registers();
    Values keys;
    for (int i = 0; i < shape.mr; ++i) keys.push_back(tile.first + min(number + i, tile.count - 1));
    store_rows(blocks.scores + number * blocks.nr, multiply(keys), shape.vectors, blocks.nr);
  });
}

void score_in_floats(const TileShape &shape, const KeyTile &tile, const AttentionBlocks &blocks,
                     int64_t head_size, int unroll,
                     const std::function<Pointer(const Value &)> &key_at) {
  Code &code = code_of(tile.first);
  const Microkernel &microkernel =
      select_microkernel({DType::float32, DType::float32}, code.target);
  for_each_key_group(shape, tile, blocks, [&](const Values &keys) {
    TileOperands operands{microkernel, {}, 1, blocks.queries, blocks.nr};
    for (const Value &key : keys) operands.rows.push_back(key_at(key));
    Values zeros(keys.size() * shape.vectors, code.number(0, DType::float32, shape.lanes));
    return accumulate_tile(zeros, operands, code.size(head_size), unroll);
  });
}

/// The largest of `count` floats that are not negative. NaN is ignored.
Value largest_of(const Pointer &first, const Value &count) {
  Code &code = code_of(count);
  int lanes = code.target.lanes(DType::float32);
  Values largest = code.loop(0, count, lanes, {code.number(0, DType::float32, lanes)},
                             [&](const Value &i, const Values &so_far) {
                               Value x =
                                   (first + i).load(lanes, code.first_lanes(count - i, lanes));
                               return Values{max(x, so_far[0])};
                             });
  return fold_lanes(largest[0], [](Value a, Value b) { return max(a, b); });
}

/// Vector `number` of a register tile of `mixed`, and its decay.
std::pair<Value, Value> mixed_so_far(const AttentionBlocks &blocks, const TileShape &shape,
                                     const Value &first_row, int number) {
  int lane = number % shape.vectors * shape.lanes;
  Pointer row = blocks.mixed + first_row * blocks.nr;
  return {(row + (number / shape.vectors * blocks.nr + lane)).load(shape.lanes),
          (blocks.decay + lane).load(shape.lanes)};
}

/// Keys or values as a float32 matrix of [keys, size], in their own memory or copied to scratch.
class FloatRows {
public:
  enum class Copy : uint8_t { none, matrix, tile };

  /// For a float32 GEMM. Narrow rows are converted a tile at a time, so that the scratch does not
  /// grow with the keys. Others are copied unless they are dense, since rows that are far apart
  /// collide in the caches.
  static Copy for_tiles(const KeysOrValues &source, int64_t size) {
    if (source.is_narrow()) return Copy::tile;
    bool is_dense = source.view.strides.back() == 1 && source.view.strides.end()[-2] == size;
    return is_dense ? Copy::none : Copy::matrix;
  }
  /// For rounding to int16, which takes any distance between rows.
  static Copy for_rounding(const KeysOrValues &source) {
    return source.is_narrow() ? Copy::tile : Copy::none;
  }

  FloatRows(Kernel &kernel, const AttentionProblem &problem, const KeysOrValues &source,
            int64_t size, Copy copy)
      : problem_(problem), source_(source), size_(size), copy_(copy) {
    Dim count = copy == Copy::tile ? tile_keys : problem.keys;
    if (copy != Copy::none)
      scratch_ = kernel.add_scratch(count * size + problem.lanes, DType::float32);
  }

  void pack_matrix(const Value &matrix) const {
    if (copy_ == Copy::matrix)
      copy_rows({matrix, problem_.code.size(0), problem_.code.size(problem_.keys)});
  }
  void pack_tile(const KeyTile &tile) const {
    if (copy_ == Copy::tile) copy_rows(tile);
  }

  /// The elements from one row to the next.
  Dim stride() const { return copy_ == Copy::none ? source_.view.strides.end()[-2] : size_; }
  /// `key` counts from the matrix's start, and must be in the tile.
  Pointer row(const KeyTile &tile, const Value &key) const {
    if (copy_ == Copy::tile) return scratch_ + (key - tile.first) * size_;
    Pointer start = copy_ == Copy::none ? problem_.start_of(source_, tile.matrix) : scratch_;
    return start + key * problem_.code.size(stride());
  }

private:
  void copy_rows(const KeyTile &rows) const {
    Code &code = problem_.code;
    const Shape &strides = source_.view.strides;
    Pointer start = problem_.start_of(source_, rows.matrix);
    code.loop(0, rows.count, 1, [&](const Value &number) {
      Value key = rows.first + number, scale;
      Pointer row = start + key * code.size(strides.end()[-2]);
      if (source_.is_scaled()) scale = problem_.scales_of(source_, rows.matrix, key, {no_axis, 1});
      for_each_vector(Span::whole(code, {size_, problem_.last}), problem_.lanes,
                      [&](const Value &index, const Lanes &lanes) {
                        Value x = load_lanes(row + index * code.size(strides.back()),
                                             strides.back(), lanes);
                        x = convert(splat(x, lanes.width), DType::float32);
                        (scratch_ + (number * size_ + index)).store(scale ? x * scale : x);
                      });
    });
  }

  const AttentionProblem &problem_;
  const KeysOrValues &source_;
  int64_t size_;
  Copy copy_;
  Pointer scratch_;
};

class FloatAttention final : public AttentionProducts {
public:
  FloatAttention(Kernel &kernel, const AttentionProblem &problem, const AttentionBlocks &blocks)
      : kernel_(kernel), problem_(problem), blocks_(blocks),
        keys_(kernel, problem, problem.key, problem.head_size,
              FloatRows::for_tiles(problem.key, problem.head_size)),
        values_(kernel, problem, problem.value, problem.value_size,
                FloatRows::for_tiles(problem.value, problem.value_size)) {}

  const Microkernel &microkernel() const override {
    return select_microkernel({DType::float32, DType::float32}, kernel_.target);
  }

  void pack_matrix(const Value &matrix) const override {
    kernel_.unless_cached(matrix, [&] {
      keys_.pack_matrix(matrix);
      values_.pack_matrix(matrix);
    });
  }

  void pack_tile(const KeyTile &tile) const override {
    keys_.pack_tile(tile);
    values_.pack_tile(tile);
  }

  void score_keys(const TileShape &shape, const KeyTile &tile) const override {
    score_in_floats(shape, tile, blocks_, problem_.head_size, k_unroll,
                    [&](const Value &key) { return keys_.row(tile, key); });
  }

  Values mix_values(const TileShape &shape, const KeyTile &tile,
                    const Value &first_row) const override {
    TileOperands operands{microkernel(), {}, problem_.value_size, blocks_.scores, blocks_.nr};
    Pointer first = values_.row(tile, tile.first) + first_row;
    for (int i = 0; i < shape.mr; ++i) operands.rows.push_back(first + i);
    Values sums;
    for (int i = 0; i < shape.mr * shape.vectors; ++i) {
      auto [mixed, decay] = mixed_so_far(blocks_, shape, first_row, i);
      sums.push_back(mixed * decay);
    }
    return accumulate_tile(sums, operands, tile.count, 2);
  }

private:
  Kernel &kernel_;
  const AttentionProblem &problem_;
  AttentionBlocks blocks_;
  FloatRows keys_, values_;
};

/// Each key and each query is one scaled block. So are each column of a tile of values, and
/// each row's weights for a tile. The softmax turns a score's absolute error into a
/// relative one, so a tile whose queries and keys are large computes its scores in float32.
///
/// A thread rounds a tile when it first visits it, so keys outside a window cost nothing.
class Int16Attention final : public AttentionProducts {
public:
  Int16Attention(Kernel &kernel, const AttentionProblem &problem, const AttentionBlocks &blocks,
                 const Microkernel &microkernel)
      : kernel_(kernel), problem_(problem), blocks_(blocks), microkernel_(microkernel),
        float_keys_(kernel, problem, problem.key, problem.head_size,
                    FloatRows::for_rounding(problem.key)),
        float_values_(kernel, problem, problem.value, problem.value_size,
                      FloatRows::for_rounding(problem.value)),
        head_(problem.head_size), tiles_(problem.keys, tile_keys), quantizer_(kernel),
        key_step_(head_.data_step(problem.lanes)),
        keys_(kernel.add_scratch(problem.keys * key_step_, DType::int16)),
        key_scales_(kernel.add_scratch(problem.keys + problem.lanes, DType::float32)),
        values_(kernel.add_scratch(tiles_.count * tiles_.panel_rows() * problem.value_size,
                                   DType::float32)),
        key_norms_(kernel.add_scratch(tiles_.count, DType::float32)),
        query_norm_(kernel.add_scratch(1, DType::float32)),
        queries_(kernel.add_scratch(head_.panel_rows() * blocks.nr, DType::float32)),
        weights_(kernel.add_scratch(tiles_.panel_rows() * blocks.nr, DType::float32)) {
    kernel.note_arithmetic(DType::int16);
  }

  const Microkernel &microkernel() const override { return microkernel_; }

  void pack_matrix(const Value &matrix) const override {
    Code &code = kernel_.code;
    kernel_.unless_cached(matrix, [&] {
      code.loop(0, code.size(tiles_.count), 1, [&](const Value &number) {
        (key_norms_ + number).store(code.number(-1, DType::float32));
      });
    });
  }

  void pack_queries(const Value &width) const override {
    emit_scaled_panel(head_, blocks_.queries, blocks_.nr, width, blocks_.nr, queries_);
    query_norm_.store(largest_of(queries_ + head_.length / 2 * blocks_.nr, width) *
                      data_block_norm);
  }

  void pack_tile(const KeyTile &tile) const override {
    Code &code = kernel_.code;
    code.when(key_norm_of(tile).load() < 0, [&] {
      // Later blocks of rows may see more of the tile than this one does.
      KeyTile whole{tile.matrix, tile.first, min(code.size(problem_.keys) - tile.first, tile_keys)};
      round_keys(whole);
      float_values_.pack_tile(whole);
      emit_scaled_block(tiles_, number_of(tile), float_values_.row(whole, tile.first),
                        float_values_.stride(), code.size(problem_.value_size), problem_.value_size,
                        values_of(tile));
    });
  }

  void score_keys(const TileShape &shape, const KeyTile &tile) const override {
    auto in_floats = [&] {
      float_keys_.pack_tile(tile);
      score_in_floats(shape, tile, blocks_, problem_.head_size, 1,
                      [&](const Value &key) { return float_keys_.row(tile, key); });
    };
    kernel_.code.when(
        query_norm_.load() * key_norm_of(tile).load() <= max_rounded_norms,
        [&] { score_in_int16(shape, tile); }, in_floats);
  }

  void score_in_int16(const TileShape &shape, const KeyTile &tile) const {
    for_each_key_group(shape, tile, blocks_, [&](const Values &keys) {
      TileOperands operands{microkernel_, {}, 2, queries_, blocks_.nr};
      std::vector<Pointer> scales;
      for (const Value &key : keys) {
        operands.rows.push_back(keys_ + key * key_step_);
        scales.push_back(key_scales_ + key);
      }
      return multiply_block(head_, kernel_.code.size(head_.length / 2), operands, scales,
                            shape.vectors, k_unroll);
    });
  }

  bool scales_tiles() const override { return true; }

  void pack_weights(const Value &lane, const Value &count, const Value &total,
                    const Value &factor) const override {
    // No weight exceeds 1, so the square of their norm is at most their sum.
    Value unit = min(weight_block_norm / apply(Builtin::sqrt, total), data_block_norm);
    int64_t nr = blocks_.nr;
    kernel_.code.loop(0, count >> 1, 1, [&](const Value &pair) {
      Pointer first = blocks_.scores + (pair * (2 * nr) + lane);
      Value low = rounded_to_int16(first.load(problem_.lanes), unit);
      Value high = rounded_to_int16((first + nr).load(problem_.lanes), unit);
      (weights_ + (pair * nr + lane)).as(DType::int32).store(int16_pair(low, high));
    });
    (weights_ + (tile_keys / 2 * nr + lane)).store(factor / unit);
  }

  Values mix_values(const TileShape &shape, const KeyTile &tile,
                    const Value &first_row) const override {
    int64_t size = problem_.value_size;
    Pointer first = values_of(tile) + first_row;
    TileOperands operands{microkernel_, {}, size, weights_, blocks_.nr};
    std::vector<Pointer> scales;
    for (int i = 0; i < shape.mr; ++i) {
      operands.rows.push_back(first + i);
      scales.push_back(first + (tile_keys / 2 * size + i));
    }
    Values sums = multiply_block(tiles_, (tile.count + 1) >> 1, operands, scales, shape.vectors, 2);
    for (int i = 0; i < std::ssize(sums); ++i) {
      auto [mixed, decay] = mixed_so_far(blocks_, shape, first_row, i);
      sums[i] = fma(mixed, decay, sums[i]);
    }
    return sums;
  }

private:
  static Value number_of(const KeyTile &tile) { return split_index(tile.first, tile_keys).first; }
  Pointer key_norm_of(const KeyTile &tile) const { return key_norms_ + number_of(tile); }
  Pointer values_of(const KeyTile &tile) const {
    return values_ + number_of(tile) * (tiles_.panel_rows() * problem_.value_size);
  }

  void round_keys(const KeyTile &tile) const {
    Code &code = kernel_.code;
    float_keys_.pack_tile(tile);
    Value end = tile.first + tile.count;
    code.loop(tile.first, end, problem_.lanes, [&](const Value &first) {
      quantizer_.quantize(head_, code.size(0),
                          {min(end - first, problem_.lanes),
                           [&](const Value &i) { return float_keys_.row(tile, first + i); },
                           nullptr, [&](const Value &i) { return keys_ + (first + i) * key_step_; },
                           key_scales_ + first});
    });
    key_norm_of(tile).store(largest_of(key_scales_ + tile.first, tile.count) * data_block_norm);
  }

  Kernel &kernel_;
  const AttentionProblem &problem_;
  AttentionBlocks blocks_;
  const Microkernel &microkernel_;
  FloatRows float_keys_, float_values_;
  ScaledBlocks head_, tiles_;
  RowQuantizer quantizer_;
  int64_t key_step_;
  Pointer keys_, key_scales_, values_;
  /// The largest norm of a key in each tile, or -1 until the tile is rounded; and that of a query.
  Pointer key_norms_, query_norm_;
  Pointer queries_, weights_;
};

} // namespace

std::unique_ptr<AttentionProducts>
attention_products(Kernel &kernel, const AttentionProblem &problem, const AttentionBlocks &blocks) {
  const Microkernel *entry =
      kernel.may_round() ? rounding_microkernel(problem.head_size, problem.keys, kernel.target)
                         : nullptr;
  if (entry && entry->packing.value().dtype == DType::int16 &&
      ScaledBlocks(problem.head_size).count == 1 && problem.value_size % problem.lanes == 0 &&
      problem.key.view.strides.back() == 1 && problem.value.view.strides.back() == 1)
    return std::make_unique<Int16Attention>(kernel, problem, blocks, *entry);
  return std::make_unique<FloatAttention>(kernel, problem, blocks);
}

} // namespace sartor::codegen::cpu
