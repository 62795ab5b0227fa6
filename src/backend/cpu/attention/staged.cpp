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
// For `RowSplit`, in queries: the smallest part of a block, and the cost of packing its operands.
constexpr int min_part_queries = 12;
constexpr float staged_part_cost = 12;

/// Emits the stages for one part of the block `rows`.
void emit_attention_stages(std::span<Kernel> stages, const Value &matrix, const StageRows &rows,
                           StagePart part) {
  auto rows_for = [&](const Kernel &stage, const std::optional<StagePart> &own) {
    return StageRows{Position::of(matrix, batch_axes_of(stage.region.computed.shape())), rows.first,
                     rows.end, rows.block, own};
  };
  part.prepare = [&](const Value &first, const Value &end) {
    emit_contraction(stages.front(), rows_for(stages.front(), StagePart{first, end, true}));
    for (Kernel &stage : stages.subspan(1, stages.size() - 2)) {
      StageRows own = rows_for(stage, {});
      own.first = rows.first + first;
      own.end = rows.first + end;
      emit_score_rows(stage, own);
    }
  };
  emit_contraction(stages.back(), rows_for(stages.back(), part));
}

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
  Dim query_cycles = (row_step / lanes) * (head_dims / 2 + cycles_per_score_vector);
  Dim cycles = matrices * (queries + lanes) * query_cycles;
  RowSplit split{
      Dim::min(queries, block_queries), 1, 1, {1, min_part_queries}, 0, staged_part_cost};
  Value parts = split.is_useful(matrices * block_count, query_cycles)
                    ? kernel.allow_row_split(split)
                    : code.size(1);
  kernel.for_each_tile(matrices * block_count, cycles, [&](const Value &tile) {
    Value whole = tile / parts, part = tile - whole * parts;
    auto [matrix, block] = split_index(whole, block_count);
    Value first = block * block_queries;
    Value end = min(first + block_queries, code.size(queries));
    for (size_t i = 0; i < blocks.size(); ++i)
      for (Kernel *side : {&stages[i], &stages[i + 1]})
        side->hold(stages[i].region.stitched.result(), blocks[i] + first * code.size(0 - row_step),
                   {row_step, 1});
    auto start_of = [&](const Value &number) { return number * (end - first) / parts; };
    emit_attention_stages(stages, matrix, {{}, first, end, block_queries},
                          {start_of(part), start_of(part + 1)});
  });
}

} // namespace sartor::codegen::cpu
