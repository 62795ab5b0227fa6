// Ops on tokens and scores that decoding loops run between the steps of a model.
#include "import/onnx/microsoft/rules.h"

namespace sartor::onnx::microsoft {
namespace {

/// For each place along the last axis of `tokens`, whether the last `length` tokens of
/// `ending` follow there. Places too near the end, and an ending that is too short, never match.
Tensor matches_ending(const Tensor &tokens, const Tensor &ending, int64_t length) {
  Shape none(tokens.rank(), 0), extra = none;
  extra.back() = length;
  Tensor places = iota(graph_of(tokens), tokens.dim(-1)), steps = iota(graph_of(tokens), length);
  Tensor padded = pad_ends(tokens, 0, none, extra);
  Tensor windows = take(padded, expand_dims(places, 1) + steps, -1);
  padded = pad_ends(ending, 0, extra, none);
  Tensor suffix = expand_dims(take(padded, steps + ending.dim(-1), -1), -2);
  Tensor is_equal = all(equal(windows, suffix), -1);
  Dim is_long_enough = Dim::min(Dim::max(ending.dim(-1) - length + 1, 0), 1);
  return logical_and(is_equal, less(places, (tokens.dim(-1) - length + 1) * is_long_enough));
}

Results block_repeats(Node &n) {
  Tensor ids = n.input(0), scores = n.input(1);
  expect_rank("input_ids", ids, 2);
  expect_rank("scores", scores, 2);
  return ban_repeated_ngrams(ids, scores, at_least(n, "ngram_size", 1), -infinity);
}

/// The index of the first true entry of a vector, or else its length.
Tensor first_true(const Tensor &flags) {
  Tensor places = iota(graph_of(flags), flags.dim(0));
  return minimum(min(where(flags, places, flags.dim(0))), flags.dim(0));
}

/// Aggressive decoding: accepts predicted tokens up to the first that differs from the source, and
/// then finds the one place in the source where the last n-gram ends, or -1.
Results detect_bifurcation(Node &n) {
  Tensor source = n.input(0), tokens = n.input(1);
  expect_rank("src_tokens", source, 1);
  expect_rank("cur_tokens", tokens, 1);
  if (Tensor predicted = n.optional_input(3)) {
    Tensor rest = crop(source, {size_input(n, 2)}, {0});
    Tensor compared =
        conform_to(ensure_shape(crop(predicted, {0}, {1}), rest.shape()), rest.shape());
    Shape accepted = n.sizes_of(reshape(first_true(not_equal(compared, rest)) + 1, {1}));
    tokens = concatenate({tokens, columns_of(predicted, 0, accepted[0])});
  }
  constexpr int64_t max_supported_length = 64;
  int64_t shortest = n.integer("min_ngram_size", 1), longest = n.integer("max_ngram_size", 3);
  if (shortest < 1 || longest < shortest || longest > max_supported_length)
    fail("the n-gram sizes must ascend from 1 to ", max_supported_length, " at most, got ",
         shortest, " and ", longest);
  Tensor found = scalar_like(source, -1), is_open = constant(n.graph, Array::scalar(true));
  for (int64_t length = shortest; length <= longest; ++length) {
    Tensor matches = matches_ending(source, tokens, length);
    Tensor count = sum(astype(matches, DType::int64)), end = first_true(matches) + length;
    is_open = logical_and(is_open, greater(count, 0));
    found = where(is_open, where(equal(count, 1), end, -1), found);
    is_open = logical_and(is_open, less(end, source.dim(0)));
  }
  return Tensors{tokens, reshape(found, n.input(2).shape())};
}

// The step that leads back from a cell of dynamic time warping.
constexpr int diagonal_move = 0, row_move = 1, column_move = 2;

/// [rows + columns - 1, rows]: the best move of the cell in each anti-diagonal and row. The cells
/// of one anti-diagonal depend only on the two before it, so each iteration computes a whole one.
Tensor best_moves(const Tensor &costs) {
  const Dim &rows = costs.dim(0), &columns = costs.dim(1);
  Tensor row = iota(graph_of(costs), rows), cells = flatten_from(costs, 0),
         row_starts = row * columns;
  // Totals have one more entry in front, for the row before the first.
  Tensor unreached = broadcast_to(scalar_like(costs, infinity), {rows + 1});
  Tensor first_cell = where(equal(positions_along(unreached, 0), 0), 0, unreached);
  auto body = [&](const Tensor &step, const Tensors &totals) {
    Tensor diagonal = crop(totals[0], {0}, {1}), above = crop(totals[1], {0}, {1}),
           left = crop(totals[1], {1}, {0});
    Tensor is_diagonal = less(diagonal, minimum(above, left)),
           is_above = less(above, minimum(diagonal, left));
    Tensor best = where(is_diagonal, diagonal, where(is_above, above, left));
    Tensor column = step - row, within = clip(column, 0, columns - 1);
    Tensor total = best + take(cells, row_starts + within, 0);
    total = where(equal(column, within), total, infinity);
    Tensor move =
        where(is_diagonal, diagonal_move, where(is_above, row_move, scalar_like(row, column_move)));
    return Tensors{totals[1], pad_ends(total, infinity, {1}, {0}), astype(move, DType::int8)};
  };
  return scan_steps(rows + columns - 1, {first_cell, unreached}, body)[2];
}

/// The rows and the columns of the cheapest monotonic path, as Whisper aligns tokens with audio.
Results warp_time(Node &n) {
  Tensor costs = n.input(0).rank() == 3 ? squeeze(n.input(0), 0) : n.input(0);
  expect_rank("the costs", costs, 2);
  n.require(
      {Relation::at_most, 1, element_count(costs.shape()), "expected {} cost or more, got {}"});
  Tensor moves = best_moves(costs), all_moves = flatten_from(moves, 0);
  auto step_back = [&](const Tensor &, const Tensors &cell) {
    Tensor row = relu(cell[0]), diagonal = row + relu(cell[1]);
    Tensor move = take(all_moves, diagonal * costs.dim(0) + row, 0);
    return Tensors{cell[0] - astype(not_equal(move, column_move), DType::int64),
                   cell[1] - astype(not_equal(move, row_move), DType::int64), stack(cell)};
  };
  Tensors last{reshape(sizes(n.graph, {costs.dim(0) - 1}), {}),
               reshape(sizes(n.graph, {costs.dim(1) - 1}), {})};
  Tensor path = flip(scan_steps(moves.dim(0), last, step_back)[2], 0);
  return astype(transpose(compress(greater_equal(min(path, 1), 0), path, 0)), DType::int32);
}

} // namespace

Tensor ban_repeated_ngrams(const Tensor &ids, const Tensor &scores, int64_t size, double banned) {
  int64_t prefix = size - 1;
  Tensor followers = slice(ids, {prefix}, {unbounded_size}, {1});
  Tensor is_banned = columns_of(matches_ending(ids, ids, prefix), 0, followers.dim(1));
  is_banned = conform_to(is_banned, followers.shape());
  // The other tokens go to a spare column.
  Tensor columns = where(is_banned, followers, scores.dim(1));
  Tensor widened = pad_ends(scores, 0, {0, 0}, {0, 1});
  return crop(scatter_along_axis(widened, columns, banned, 1), {0, 0}, {0, 1});
}

std::vector<Rule> decoding_rules() {
  return {
      {"com.microsoft.BifurcationDetector", 1, detect_bifurcation},
      {"com.microsoft.DynamicTimeWarping", 1, warp_time},
      {"com.microsoft.NGramRepeatBlock", 1, block_repeats},
  };
}

} // namespace sartor::onnx::microsoft
