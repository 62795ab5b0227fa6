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

/// Keys or values as a dense [keys, size] matrix. They are copied unless they lie so already, since
/// rows that are far apart collide in the caches.
class DenseRows {
public:
  DenseRows(Kernel &kernel, const AttentionProblem &problem, const Access &source, int64_t size)
      : problem_(problem), source_(source), size_(size) {
    if (source.view.strides.back() != 1 || source.view.strides.end()[-2] != size)
      copy_ = kernel.add_scratch(problem.keys * size + problem.lanes, DType::float32);
  }

  void pack(const Value &matrix) const {
    if (!copy_.handle) return;
    Code &code = problem_.code;
    const Shape &strides = source_.view.strides;
    Pointer start = problem_.start_of(source_, matrix);
    code.loop(0, code.size(problem_.keys), 1, [&](const Value &key) {
      Pointer row = start + key * code.size(strides.end()[-2]);
      for_each_vector(Span::whole(code, {size_, problem_.last}), problem_.lanes,
                      [&](const Value &index, const Lanes &lanes) {
                        Value x = load_lanes(row + index * code.size(strides.back()),
                                             strides.back(), lanes);
                        (copy_ + (key * size_ + index)).store(splat(x, lanes.width));
                      });
    });
  }

  Pointer row(const Value &matrix, const Value &key) const {
    return (copy_.handle ? copy_ : problem_.start_of(source_, matrix)) + key * size_;
  }

private:
  const AttentionProblem &problem_;
  const Access &source_;
  int64_t size_;
  Pointer copy_;
};

class FloatAttention final : public AttentionProducts {
public:
  FloatAttention(Kernel &kernel, const AttentionProblem &problem, const AttentionBlocks &blocks)
      : kernel_(kernel), problem_(problem), blocks_(blocks),
        keys_(kernel, problem, problem.key, problem.head_size),
        values_(kernel, problem, problem.value, problem.value_size) {}

  const Microkernel &microkernel() const override {
    return select_microkernel({DType::float32, DType::float32}, kernel_.target);
  }

  void pack_matrix(const Value &matrix) const override {
    kernel_.unless_cached(matrix, [&] {
      keys_.pack(matrix);
      values_.pack(matrix);
    });
  }

  void score_keys(const TileShape &shape, const KeyTile &tile) const override {
    score_in_floats(shape, tile, blocks_, problem_.head_size, k_unroll,
                    [&](const Value &key) { return keys_.row(tile.matrix, key); });
  }

  Values mix_values(const TileShape &shape, const KeyTile &tile,
                    const Value &first_row) const override {
    TileOperands operands{microkernel(), {}, problem_.value_size, blocks_.scores, blocks_.nr};
    Pointer first = values_.row(tile.matrix, tile.first) + first_row;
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
  DenseRows keys_, values_;
};

/// Each key and each query is one scaled block. So are each column of a tile of values, and
/// each row's weights for a tile. The softmax turns a score's absolute error into a
/// relative one, so a block whose queries and keys are large computes its scores in float32.
class Int16Attention final : public AttentionProducts {
public:
  Int16Attention(Kernel &kernel, const AttentionProblem &problem, const AttentionBlocks &blocks,
                 const Microkernel &microkernel)
      : kernel_(kernel), problem_(problem), blocks_(blocks), microkernel_(microkernel),
        head_(problem.head_size), tiles_(problem.keys, tile_keys), quantizer_(kernel),
        key_step_(head_.data_step(problem.lanes)),
        keys_(kernel.add_scratch(problem.keys * key_step_, DType::int16)),
        key_scales_(kernel.add_scratch(problem.keys + problem.lanes, DType::float32)),
        values_(kernel.add_scratch(tiles_.count * tiles_.panel_rows() * problem.value_size,
                                   DType::float32)),
        norms_(kernel.add_scratch(2, DType::float32)),
        queries_(kernel.add_scratch(head_.panel_rows() * blocks.nr, DType::float32)),
        weights_(kernel.add_scratch(tiles_.panel_rows() * blocks.nr, DType::float32)) {
    kernel.note_arithmetic(DType::int16);
  }

  const Microkernel &microkernel() const override { return microkernel_; }

  void pack_matrix(const Value &matrix) const override {
    Code &code = kernel_.code;
    kernel_.unless_cached(matrix, [&] {
      Pointer keys = problem_.start_of(problem_.key, matrix);
      Value count = code.size(problem_.keys),
            stride = code.size(problem_.key.view.strides.end()[-2]);
      code.loop(0, count, problem_.lanes, [&](const Value &first) {
        quantizer_.quantize(head_, code.size(0),
                            {min(count - first, problem_.lanes),
                             [&](const Value &i) { return keys + (first + i) * stride; }, nullptr,
                             [&](const Value &i) { return keys_ + (first + i) * key_step_; },
                             key_scales_ + first});
      });
      norms_.store(largest_of(key_scales_, count) * data_block_norm);
      emit_scaled_panel(tiles_, problem_.start_of(problem_.value, matrix),
                        problem_.value.view.strides.end()[-2], code.size(problem_.value_size),
                        problem_.value_size, values_);
    });
  }

  void pack_queries(const Value &width) const override {
    emit_scaled_panel(head_, blocks_.queries, blocks_.nr, width, blocks_.nr, queries_);
    Value norm = largest_of(queries_ + head_.length / 2 * blocks_.nr, width) * data_block_norm;
    (norms_ + 1).store(norm * norms_.load());
  }

  void score_keys(const TileShape &shape, const KeyTile &tile) const override {
    Code &code = kernel_.code;
    auto key_at = [&](const Value &key) {
      return problem_.start_of(problem_.key, tile.matrix) +
             key * code.size(problem_.key.view.strides.end()[-2]);
    };
    code.when((norms_ + 1).load() <= max_rounded_norms, [&] { score_in_int16(shape, tile); },
              [&] { score_in_floats(shape, tile, blocks_, problem_.head_size, 1, key_at); });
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
    Pointer first =
        values_ +
        (split_index(tile.first, tile_keys).first * (tiles_.panel_rows() * size) + first_row);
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
  Kernel &kernel_;
  const AttentionProblem &problem_;
  AttentionBlocks blocks_;
  const Microkernel &microkernel_;
  ScaledBlocks head_, tiles_;
  RowQuantizer quantizer_;
  int64_t key_step_;
  Pointer keys_, key_scales_, values_;
  /// The largest norm of a key, and its product with the largest norm of a query.
  Pointer norms_;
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
