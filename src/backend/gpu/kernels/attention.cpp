// Fused two-pass attention. A workgroup takes a block of one head's queries through the keys twice:
// first for each row's max and sum (online softmax), and then for the attention weights. So any
// elementwise ops may come before or after the softmax, and no score is written to device memory.
#include "backend/gpu/generators.h"

#include "backend/gpu/kernels/tiles.h"
#include "support/dtype/element.h"
#include "support/integer.h"
#include "support/shape/polynomial.h"

namespace sartor::codegen::gpu {
namespace {

constexpr int64_t min_queries = 5;

bool has_softmax(const Region &stage) { return stage.root && stage.root->is<ops::Softmax>(); }

class Attention {
public:
  Attention(Kernel &kernel, const TileShape &shape, std::span<const Region> stages,
            const Matmul &scores, const Matmul &mix)
      : kernel_(kernel), code_(kernel.code), block_queries_(shape.rows), block_keys_(shape.columns),
        stages_(stages), softmax_(std::ranges::find_if(stages, has_softmax) - stages.begin()),
        scores_(scores), mix_(mix), tile_(code_, shape, DType::float32),
        block_(code_.add_shared(int64_t{block_queries_} * (block_keys_ + 1), DType::float32)),
        largest_(code_.add_shared(shape.threads, DType::float32)),
        totals_(code_.add_shared(shape.threads, DType::float32)),
        threads_per_row_(shape.threads / block_queries_) {}

  void generate() {
    Dim blocks = ceil_divide(scores_.rows, block_queries_),
        parts = ceil_divide(mix_.columns, block_keys_);
    kernel_.tiles = scores_.matrices * blocks * parts;
    auto [rest, part] = split_index(code_.tile(), parts);
    auto [matrix, block] = split_index(rest, blocks);
    matrix_ = matrix;
    queries_ = {block * block_queries_, code_.size(scores_.rows)};
    find_totals();

    Range columns{part * block_keys_, code_.size(mix_.columns)};
    MatmulOperand values = mix_.weights(kernel_, matrix_);
    Values sums = for_each_block(tile_.zeros(), true, [&](const Range &keys, const Values &before) {
      MatmulOperand weights{block_, true, 1, [&](const Value &query, const Value &key) {
                              return Place{place_of(query, key, keys),
                                           code_.number(true, DType::boolean)};
                            }};
      return tile_.add(before, weights, queries_, values, columns, keys);
    });
    tile_.for_each(sums, queries_, columns,
                   [&](const Value &query, const Value &column, const Value &sum) {
                     mix_.finish(kernel_, matrix_, query, column, sum);
                   });
  }

private:
  /// A score's index in shared memory. The odd pitch avoids bank conflicts.
  Value place_of(const Value &query, const Value &key, const Range &keys) const {
    Value start = (query - queries_.first) * (block_keys_ + 1);
    return start + (key - keys.first);
  }

  /// Applies the stages to one query-key dot product, up to the softmax's operand, or if
  /// `to_weights` up to the attention weight.
  Value score(const Value &query, const Value &key, Value value, bool to_weights) {
    for (int64_t i = 0; i + 1 < std::ssize(stages_); ++i) {
      const Region &stage = stages_[i];
      const Shape &shape = stage.computed.shape();
      Position position = Position::of(matrix_, batch_axes_of(shape))
                              .at(std::ssize(shape) - 2, query)
                              .at(std::ssize(shape) - 1, key);
      Tensor held = i == 0 ? Tensor() : stages_[i - 1].stitched.result();
      Expression::Given given{value, value};
      if (i == softmax_) {
        Value x = Expression(stage, stage.fusion_root().operands()[0], shape, held)
                      .emit(kernel_, position, given);
        if (!to_weights) return x;
        Value row = (query - queries_.first) * threads_per_row_;
        Value power = code_.quick_exp(x - largest_.load(row));
        given.fusion_root = power * totals_.load(row);
      }
      value = Expression(stage, stage.computed, shape, held).emit(kernel_, position, given);
    }
    return value;
  }

  /// For each block of keys, computes the scores into shared memory and then runs `body`.
  Values for_each_block(const Values &initial, bool to_weights,
                        const std::function<Values(const Range &, const Values &)> &body) {
    MatmulOperand queries = scores_.data(kernel_, matrix_),
                  all_keys = scores_.weights(kernel_, matrix_);
    Value end = code_.size(scores_.columns);
    return code_.loop(0, end, block_keys_, initial, [&](const Value &first, const Values &carried) {
      Range keys{first, min(first + block_keys_, end)};
      Values sums = tile_.add(tile_.zeros(), queries, queries_, all_keys, keys,
                              {code_.size(0), code_.size(scores_.k)});
      tile_.for_each(sums, queries_, keys,
                     [&](const Value &query, const Value &key, const Value &sum) {
                       Value value = score(query, key, sum, to_weights);
                       block_.store(place_of(query, key, keys), value);
                     });
      code_.barrier();
      return body(keys, carried);
    });
  }

  /// The online softmax update: merges two pairs of a max and a sum of exp(x - max).
  Values joined_totals(const Values &a, const Value &largest, const Value &total) {
    Value both = max(largest, a[0]);
    Value earlier = a[1] * code_.quick_exp(a[0] - both);
    return {both, fma(total, code_.quick_exp(largest - both), earlier)};
  }

  /// Stores each row's max and reciprocal sum in the shared-memory slots of the row's first thread.
  void find_totals() {
    auto [row, thread_in_row] = split_index(code_.thread(), threads_per_row_);
    Value query = queries_.first + row;
    // A finite initial max keeps a masked score of -infinity from giving NaN.
    Values start{code_.number(value_range(DType::float32).lowest, DType::float32),
                 code_.number(0, DType::float32)};
    Values own = for_each_block(start, false, [&](const Range &keys, const Values &before) {
      Value end = select(query < queries_.end, keys.end, 0);
      return code_.loop(keys.first + thread_in_row, end, threads_per_row_, before,
                        [&](const Value &key, const Values &totals) {
                          Value x = block_.load(place_of(query, key, keys));
                          return joined_totals(totals, x, code_.number(1, DType::float32));
                        });
    });
    Value thread = code_.thread();
    largest_.store(thread, own[0]);
    totals_.store(thread, own[1]);
    code_.barrier();
    code_.when(equal_to(thread_in_row, 0), [&] {
      for (int other = 1; other < threads_per_row_; ++other) {
        Value largest = largest_.load(thread + other);
        own = joined_totals(own, largest, totals_.load(thread + other));
      }
      largest_.store(thread, own[0]);
      totals_.store(thread, 1 / own[1]);
    });
  }

  Kernel &kernel_;
  Shader &code_;
  int block_queries_, block_keys_;
  std::span<const Region> stages_;
  int64_t softmax_;
  const Matmul &scores_, &mix_;
  Tile tile_;
  Memory block_, largest_, totals_;
  /// The number of threads that share a row.
  int threads_per_row_;
  Value matrix_;
  Range queries_;
};

} // namespace

bool can_fuse_attention(std::span<const Region> stages, const Target &target) {
  constexpr int needed_bytes = 32 << 10;
  auto is_single = [](const Region &stage) {
    return !stage.root || stage.root->result().dtype() == DType::float32;
  };
  return target.shared_bytes >= needed_bytes && std::ranges::count_if(stages, has_softmax) == 1 &&
         std::ranges::all_of(stages, is_single) &&
         !provably_at_most(stages[0].computed.dim(-2), min_queries - 1);
}

void generate_attention(Kernels &kernels, std::span<const Region> stages) {
  const Target &target = kernels.target;
  Matmul scores(stages.front(), true), mix(stages.back(), true);
  // With cooperative matrices, the attention weights are rounded to float16 too.
  bool has_halves = target.matrix && scores.has_half_data() && scores.has_half_weights() &&
                    mix.has_half_weights();
  TileShape shape = has_halves ? TileShape::in_matrices(2 * target.matrix->rows,
                                                        4 * target.matrix->columns, target)
                               : TileShape::in_registers(32, 64, 16, 4, 1);
  Attention(kernels.add(has_halves ? "attention in matrices" : "attention", shape.threads), shape,
            stages, scores, mix)
      .generate();
}

} // namespace sartor::codegen::gpu
