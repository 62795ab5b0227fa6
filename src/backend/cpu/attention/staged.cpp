// The attention fusion group, for the forms that `attention_core` cannot express. A work item is a
// block of queries of one head. Its scores are kept in scratch as whole rows (there is no online
// softmax), so any pointwise ops may come before or after the softmax.
#include "backend/cpu/fusion_groups.h"

#include "backend/cpu/generators.h"
#include "support/integer.h"
#include "support/shape/polynomial.h"

namespace sartor::codegen::cpu {
namespace {

// This and half of it are both multiples of the usual values of MR.
constexpr int64_t max_block_queries = 48;
constexpr int64_t cycles_per_score_vector = 12;

/// Halves the block of queries if only that lets a head's keys and values stay in the cache.
/// `row_bytes` is the size of one query's scores; the keys and values take `head_dims` such rows.
int64_t choose_block(const Dim &row_bytes, const Dim &head_dims, const Target &target) {
  auto fits = [&](int64_t queries) {
    return provably_at_most(row_bytes * (head_dims + queries), target.cache_bytes);
  };
  return !fits(max_block_queries) && fits(max_block_queries / 2) ? max_block_queries / 2
                                                                 : max_block_queries;
}

} // namespace

void generate_staged_attention(std::span<Kernel> stages) {
  Kernel &kernel = stages.front();
  Code &code = kernel.code;
  const Tensor &scores = kernel.region.computed;
  Dim queries = scores.dim(-2);
  int lanes = kernel.target.lanes(scores.dtype());
  // An odd number of vectors keeps the rows from mapping to the same cache sets.
  Dim row_step = round_up(scores.dim(-1), 2 * lanes) + lanes;

  Dim head_dims =
      kernel.region.fusion_root().operands()[0].dim(-1) + stages.back().region.computed.dim(-1);
  int64_t block_queries =
      choose_block(row_step * dtype_size(scores.dtype()), head_dims, kernel.target);

  // Each stage overwrites its input, unless it changes the element type.
  std::vector<Pointer> blocks;
  for (const Kernel &stage : stages.first(stages.size() - 1)) {
    DType dtype = stage.region.computed.dtype();
    blocks.push_back(!blocks.empty() && blocks.back().dtype == dtype
                         ? blocks.back()
                         : kernel.add_scratch(Dim::min(queries, block_queries) * row_step, dtype));
  }

  Dim matrices = total_size(batch_axes_of(scores.shape()));
  Dim block_count = ceil_divide(queries, block_queries);
  Dim cycles =
      matrices * (queries + lanes) * (row_step / lanes) * (head_dims / 2 + cycles_per_score_vector);
  kernel.for_each_tile(matrices * block_count, cycles, [&](const Value &tile) {
    auto [matrix, block] = split_index(tile, block_count);
    Value first = block * block_queries;
    Value end = min(first + block_queries, code.size(queries));
    for (size_t i = 0; i < blocks.size(); ++i)
      for (Kernel *side : {&stages[i], &stages[i + 1]})
        side->hold(stages[i].region.stitched.result(), blocks[i] + first * code.size(0 - row_step),
                   {row_step, 1});
    for (Kernel &stage : stages) {
      StageRows rows{Position::of(matrix, batch_axes_of(stage.region.computed.shape())), first, end,
                     block_queries};
      if (&stage == &stages.front() || &stage == &stages.back())
        emit_contraction(stage, rows);
      else
        emit_score_rows(stage, rows);
    }
  });
}

} // namespace sartor::codegen::cpu
