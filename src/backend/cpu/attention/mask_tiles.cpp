#include "backend/cpu/attention/mask_tiles.h"

#include "backend/cpu/loops/shuffles.h"
#include "support/integer.h"

namespace sartor::codegen::cpu {
namespace {

constexpr int64_t hidden_flag = 1, infinite_flag = 2, zero_flag = 4;

} // namespace

MaskTiles::MaskTiles(Kernel &kernel, const AttentionProblem &problem, const Dim &blocks, int64_t nr)
    : kernel_(kernel), problem_(problem), blocks_(problem.masks_rows_alike() ? 1 : blocks),
      tiles_(ceil_divide(problem.keys, tile_keys)), nr_(nr),
      biases_(kernel.add_scratch(nr * tile_keys, DType::float32)),
      flags_(kernel.add_scratch(blocks_ * tiles_, DType::uint8)) {}

void MaskTiles::start(const RowBlock &block) const {
  Code &code = kernel_.code;
  kernel_.unless_cached(problem_.mask_offset(block.matrix), [&] {
    code.loop(0, code.size(blocks_ * tiles_), 1,
              [&](const Value &tile) { (flags_ + tile).store(code.number(0, DType::uint8)); });
  });
}

MaskTiles::Summary MaskTiles::summarize(const RowBlock &block, const Value &first_key,
                                        const Value &needs_hidden) const {
  Code &code = kernel_.code;
  Value number = problem_.masks_rows_alike() ? code.size(0) : block.number;
  Pointer saved = flags_ + (number * code.size(tiles_) + split_index(first_key, tile_keys).first);
  Value before = convert(saved.load(), DType::int64);
  Value enough =
      select(needs_hidden, code.size(zero_flag | infinite_flag), zero_flag | hidden_flag);
  Value flags = code.branch(
      0 < (before & enough), [&] { return Values{before}; },
      [&] { return Values{copy_tile(block, first_key)}; })[0];
  saved.store(convert(flags, DType::uint8));
  return {0 < (flags & hidden_flag), 0 < (flags & infinite_flag), 0 < (flags & zero_flag)};
}

/// Returns the tile's flags.
Value MaskTiles::copy_tile(const RowBlock &block, const Value &first_key) const {
  Code &code = kernel_.code;
  int lanes = problem_.lanes;
  Value count = min(code.size(problem_.keys) - first_key, tile_keys);
  Value whole = count - split_index(count, lanes).second;
  Values holds(3, code.number(true, DType::boolean, lanes));
  holds = code.loop(0, block.width, 1, holds, [&](const Value &lane, const Values &outer) {
    Position row = problem_.row_at(block.matrix, block.row_of(lane));
    auto copy = [&](const Value &key, const Value &live, const Values &so_far) {
      Value bias = problem_.bias(row, first_key + key, live);
      (biases_ + (lane * tile_keys + key)).store(bias);
      Value hiding = live ? select(live, bias, minus_infinity) : bias;
      return Values{so_far[0] & (hiding <= hiding_bias),
                    so_far[1] & equal_to(hiding, minus_infinity),
                    so_far[2] & equal_to(live ? select(live, bias, 0) : bias, 0)};
    };
    Values inner = code.loop(0, whole, lanes, outer, [&](const Value &key, const Values &so_far) {
      return copy(key, {}, so_far);
    });
    return code.branch(
        whole < count, [&] { return copy(whole, code.first_lanes(count - whole, lanes), inner); },
        [&] { return inner; });
  });
  Value flags = code.size(0);
  for (size_t i = 0; int64_t flag : {hidden_flag, infinite_flag, zero_flag})
    flags = flags | select(any_lane(equal_to(holds[i++], false)), code.size(0), flag);
  return flags;
}

void MaskTiles::add_biases(const RowBlock &block, const Value &count, const Pointer &scores) const {
  Code &code = kernel_.code;
  int lanes = problem_.lanes;
  code.loop(0, block.width, lanes, [&](const Value &lane) {
    code.loop(0, count, lanes, [&](const Value &key) {
      Values square = load_transposed(biases_ + (lane * tile_keys + key), tile_keys, lanes);
      for (int i = 0; i < lanes; ++i) {
        Pointer score = scores + ((key + i) * nr_ + lane);
        score.store(AttentionProblem::biased(score.load(lanes), square[i]));
      }
    });
  });
}

} // namespace sartor::codegen::cpu
