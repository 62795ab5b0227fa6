// GreedySearch, Sampling and the beam searches, each as a loop around its decoder subgraph.
#include "import/onnx/microsoft/generation.h"

#include "import/common/random.h"
#include "support/dtype/element.h"

namespace sartor::onnx::microsoft {
namespace {

/// The loop-carried state of a search. Each kind of search leaves the fields it does not use empty.
struct SearchState {
  /// int32[rows, length]
  Tensor sequences;
  /// bool[batch]
  Tensor is_done;
  Tensor random_state = {};
  /// [rows]: the row of the caches that each row continues, and its sum of log-probabilities.
  Tensor parents = {}, beam_scores = {};
  /// The best finished sequences in order, as [batch, beams, max_length], and their scores. A free
  /// slot has the score minus infinity.
  Tensor hypotheses = {}, hypothesis_scores = {};
  /// A list with the scores of all candidates, for each step.
  Tensor history = {};

  std::vector<Tensor *> members() {
    std::vector all{&sequences,   &is_done,    &random_state,      &parents,
                    &beam_scores, &hypotheses, &hypothesis_scores, &history};
    std::erase_if(all, [](const Tensor *member) { return !*member; });
    return all;
  }
};

/// Appends a token to each sequence, given the logits and whether this is the first step.
using SearchStep = std::function<SearchState(SearchState, const Tensor &, bool)>;

Tensor size_as_scalar(const Graph &graph, const Dim &size) {
  return reshape(sizes(graph, {size}), {});
}

Tensor filled(const Graph &graph, DType dtype, double value, const Shape &shape) {
  return broadcast_to(constant(graph, scalar_array(dtype, value)), shape);
}

Tensor padded_to(const Tensor &x, int64_t axis, const Dim &length, int64_t value) {
  Shape none(x.rank(), 0), after = none, shape = x.shape();
  after[axis] = length - x.dim(axis);
  shape[axis] = length;
  return conform_to(pad_ends(x, value, none, after), shape);
}

/// Steps until every batch entry is done, or the sequences have `max_length`.
SearchState run_search(Node &n, const SubgraphDecoder &decoder, const Dim &max_length,
                       const SearchState &initial, const SearchStep &step) {
  SearchState state = step(initial, decoder.first.logits, true);
  auto pack = [](SearchState from, Tensors caches) {
    for (const Tensor *member : from.members()) caches.push_back(*member);
    return caches;
  };
  int64_t cache_count = std::ssize(decoder.first.caches);
  auto unpack = [&](const Tensors &values) {
    SearchState now = state;
    for (int64_t i = cache_count; Tensor *member : now.members()) *member = values[i++];
    return now;
  };
  auto proceeds = [&](const Tensors &values) {
    SearchState now = unpack(values);
    return logical_and(less(size_as_scalar(n.graph, now.sequences.dim(1)), max_length),
                       logical_not(all(now.is_done)));
  };
  auto body = [&](const Tensors &values) {
    return n.in_block([&] {
      SearchState now = unpack(values);
      auto [logits, caches] =
          decoder.next(now.sequences, sublist(values, 0, cache_count), now.parents);
      return pack(step(now, logits, false), caches);
    });
  };
  return unpack(build_while_loop(proceeds, body, pack(state, decoder.first.caches), {}));
}

Dim max_length_input(Node &n, const Tensor &prompt) {
  Dim max_length = size_input(n, 1);
  n.require({Relation::at_most, prompt.dim(1) + 1, max_length,
             "max_length must be {} or more, to hold the prompt and a token, got {}"});
  return max_length;
}

/// The seed input decides all draws. Without it they differ in each run, as for other random ops.
Tensor sampling_state(Node &n) {
  Tensor seed = optional_scalar(n, 8);
  if (!seed) return fresh_random_state(n.graph, n.random_counter(), std::nullopt);
  return astype(seed, DType::uint64) * Array::from<uint64_t>({0, 0, 1});
}

/// One sequence for each batch entry, from the likeliest tokens or from drawn ones.
Results search_one_sequence(Node &n, bool is_sampled) {
  expect_default(n, "model_type");
  int64_t pad = at_least(n, "pad_token_id", 0);
  SubgraphDecoder decoder(n, GeneratorType::gpt, n.optional_input(6), 1);
  Dim max_length = max_length_input(n, decoder.prompt);
  LogitsProcessors processors(n, 3, decoder.first.logits, 1);
  SearchState initial{decoder.prompt, filled(n.graph, DType::boolean, 0, {decoder.prompt.dim(0)})};
  if (is_sampled) {
    if (n.output_count() > 1)
      fail("expected no output filtered_logits, which is for debugging ONNX Runtime, got one");
    initial.random_state = sampling_state(n);
    processors.temperature = filled(n.graph, DType::float32, n.real("temperature", 1), {});
    double penalty = n.real("presence_penalty", 0);
    if (Tensor mask = n.optional_input(7)) {
      mask = with_checked_shape("presence_mask", mask, decoder.first.logits.shape());
      processors.presence_penalties = astype(mask, DType::float32) * penalty;
    }
  }
  auto step = [&](SearchState state, const Tensor &logits, bool is_first) {
    Tensor scores = processors.apply(logits, state.sequences, is_first), tokens;
    if (is_sampled) {
      Tensors drawn = random_categorical(state.random_state, filter_top_p(n, scores));
      tokens = reshape(drawn[0], state.is_done.shape());
      state.random_state = drawn[1];
    } else {
      tokens = argmax(scores, 1);
    }
    // The EOS itself becomes padding too.
    state.is_done = logical_or(state.is_done, equal(tokens, processors.eos));
    tokens = astype(where(state.is_done, pad, tokens), DType::int32);
    state.sequences = concatenate({state.sequences, expand_dims(tokens, 1)}, 1);
    return state;
  };
  return padded_to(run_search(n, decoder, max_length, initial, step).sequences, 1, max_length, pad);
}

/// Chooses the beams of each step, and keeps the best finished sequences.
struct BeamScorer {
  Dim batch, beams, max_length;
  int64_t eos, pad;
  bool stops_early;
  Tensor length_penalty;

  SearchState start(const Tensor &prompt) const {
    Graph graph = graph_of(prompt);
    SearchState state{prompt, filled(graph, DType::boolean, 0, {batch})};
    // The beams start out equal, so only the first may supply candidates.
    Tensor zeros = filled(graph, DType::float32, 0, {batch, beams});
    state.beam_scores = by_row(where(equal(positions_along(zeros, 1), 0), zeros, -1e9));
    state.hypotheses = filled(graph, DType::int32, 0, {batch, beams, max_length});
    state.hypothesis_scores = filled(graph, DType::float32, -infinity, {batch, beams});
    return state;
  }

  /// `scores` is [rows, vocabulary]: the log-probabilities of the next token.
  SearchState advance(SearchState state, const Tensor &scores) const {
    const Dim &vocabulary = scores.dim(1);
    Tensor totals = scores + expand_dims(state.beam_scores, 1);
    if (state.history)
      state.history = list_push(state.history, reshape(totals, {batch, beams, vocabulary}));
    // Each beam has one EOS, so at least half of these candidates go on.
    Tensors best = top_k(reshape(totals, {batch, beams * vocabulary}), 2 * beams);
    Tensor tokens = remainder(best[1], vocabulary), is_eos = equal(tokens, eos);
    Tensor parents = floor_divide(best[1], vocabulary) + positions_along(tokens, 0) * beams;
    add_hypotheses(state, leading(parents), leading(best[0]), leading(is_eos));

    Tensor kept = leading(argsort(astype(is_eos, DType::int32))),
           was_done = expand_dims(state.is_done, 1);
    auto of_kept = [&](const Tensor &x, int64_t when_done) {
      return by_row(where(was_done, when_done, take_along_axis(x, kept, 1)));
    };
    state.is_done = logical_or(state.is_done, is_settled(state, best[0]));
    // An entry that is done goes on from row 0. As in ONNX Runtime, a single beam keeps its caches.
    Tensor sources = of_kept(parents, 0);
    Tensor has_one_beam = equal(size_as_scalar(graph_of(scores), beams), 1);
    state.parents = where(has_one_beam, positions_along(sources, 0), sources);
    state.beam_scores = of_kept(best[0], 0);
    Tensor column = expand_dims(astype(of_kept(tokens, pad), DType::int32), 1);
    state.sequences = concatenate({take(state.sequences, sources, 0), column}, 1);
    return state;
  }

  /// Lets the unfinished beams compete with the finished sequences.
  void finish(SearchState &state) const {
    Graph graph = graph_of(state.sequences);
    add_hypotheses(state, reshape(iota(graph, batch * beams), {batch, beams}),
                   reshape(state.beam_scores, {batch, beams}),
                   filled(graph, DType::boolean, 1, {}));
  }

  Tensor by_row(const Tensor &x) const { return reshape(x, {batch * beams}); }
  Tensor leading(const Tensor &x) const {
    return conform_to(columns_of(x, 0, beams), {batch, beams});
  }
  Tensor length_normalized(const Tensor &totals, const SearchState &state) const {
    Tensor length = size_as_scalar(graph_of(totals), state.sequences.dim(1));
    return totals / power(astype(length, DType::float32), length_penalty);
  }

  /// Offers the sequences of `rows`, [batch, beams], where `is_offered`. Older ones win ties.
  void add_hypotheses(SearchState &state, const Tensor &rows, const Tensor &totals,
                      const Tensor &is_offered) const {
    Tensor scores = maximum(length_normalized(totals, state), std::numeric_limits<float>::lowest());
    Tensor is_open = expand_dims(logical_not(state.is_done), 1);
    scores = where(logical_and(is_offered, is_open), scores, -infinity);
    Tensor offered = padded_to(take(state.sequences, rows, 0), 2, max_length, pad);
    Tensors best = top_k(concatenate({state.hypothesis_scores, scores}, 1), beams);
    state.hypothesis_scores = best[0];
    state.hypotheses =
        take_along_axis(concatenate({state.hypotheses, offered}, 1), expand_dims(best[1], 2), 1);
  }

  /// Whether each batch entry has all its hypotheses, and the candidates cannot improve on them.
  Tensor is_settled(const SearchState &state, const Tensor &candidates) const {
    Tensor worst = min(state.hypothesis_scores, 1), is_full = greater(worst, -infinity);
    if (stops_early) return is_full;
    // ONNX Runtime starts an entry's candidates at `beams` times its index, where twice that would
    // find its own. That decides when the search ends, and so which sequences it gives.
    Tensor places = positions_along(candidates, 0) * beams + positions_along(candidates, 1);
    Tensor bound = max(take(flatten(candidates), places, 0), 1);
    return logical_and(is_full, greater_equal(worst, length_normalized(bound, state)));
  }
};

/// A model from before the ids became attributes has them at fixed distances from the EOS.
LogitsProcessors::Timestamps whisper_token_ids(Node &n, int64_t eos, const Tensor &is_enabled) {
  auto id = [&](std::string_view name, int64_t distance) {
    return n.integer(name, eos + distance);
  };
  return {is_enabled,
          id("beginning_timestamp_token_id", 107),
          {id("no_timestamps_token_id", 106), id("start_of_lm_token_id", 105)},
          {id("decoder_start_token_id", 1), id("translate_token_id", 101),
           id("transcribe_token_id", 102)}};
}

void add_whisper_processors(Node &n, LogitsProcessors &processors) {
  expect_default(n, "decoder_output_cross_qk");
  n.ignore("no_speech_token_id"); // It serves only the output non_speech_probs.
  for (auto [index, name] : {std::pair{12, "cross_qk_layer_head"}, {13, "extra_decoding_ids"}})
    if (n.optional_input(index))
      fail("expected no input ", name, ", for which ONNX Runtime has no CPU kernel, got one");
  if (n.output_count() > 3)
    fail("expected 3 outputs at most, since ONNX Runtime has no CPU kernel for cross_qk and "
         "non_speech_probs, got ",
         n.output_count());
  processors.temperature = wide(optional_scalar(n, 14));
  Tensor choice = optional_scalar(n, 11);
  auto ids = whisper_token_ids(n, processors.eos, choice ? equal(choice, 1) : Tensor());
  if (choice) processors.timestamps = std::move(ids);
}

Results search_beams(Node &n, GeneratorType type) {
  Dim beams = size_input(n, 3), returned = size_input(n, 4);
  n.require({Relation::at_most, 1, returned, "num_return_sequences must be {} or more, got {}"});
  n.require({Relation::at_most, returned, beams,
             "num_return_sequences ({}) must not exceed num_beams ({})"});
  SubgraphDecoder decoder(n, type, n.optional_input(9), beams);
  LogitsProcessors processors(n, 6, decoder.first.logits, beams);
  if (type == GeneratorType::whisper) add_whisper_processors(n, processors);
  n.optional_input(11); // Only Whisper has a further logits processor.
  Tensor length_penalty = wide(optional_scalar(n, 5));
  BeamScorer scorer{n.input(0).dim(0),
                    beams,
                    max_length_input(n, decoder.prompt),
                    processors.eos,
                    at_least(n, "pad_token_id", 0),
                    n.integer("early_stopping", 0) == 1,
                    length_penalty ? length_penalty : filled(n.graph, DType::float32, 1, {})};

  SearchState state = scorer.start(decoder.prompt);
  if (n.output_count() > 2) state.history = n.graph.empty_list(DType::float32);
  auto step = [&](const SearchState &now, const Tensor &logits, bool is_first) {
    return scorer.advance(now, processors.apply(log_softmax(logits), now.sequences, is_first));
  };
  state = run_search(n, decoder, scorer.max_length, state, step);
  scorer.finish(state);

  Tensor ranks = iota(n.graph, returned);
  Tensors results{take(state.hypotheses, ranks, 1), take(state.hypothesis_scores, ranks, 1)};
  if (state.history)
    results.push_back(
        padded_to(list_stack(state.history), 0, scorer.max_length - decoder.prompt.dim(1), 0));
  // The scores have the type of the penalties, or else of the logits.
  int64_t logits_type = n.attribute<const GraphProto *>("decoder")->outputs[0].type.data_type;
  DType dtype = logits_type ? element_type(logits_type) : DType::float32;
  for (size_t index : {6, 5})
    if (Tensor penalty = n.optional_input(index)) dtype = penalty.dtype();
  for (size_t i = 1; i < results.size(); ++i) results[i] = astype(results[i], dtype);
  return results;
}

Results beam_search(Node &n) {
  int64_t type = n.integer("model_type", 0);
  if (type < 0 || type > 2) fail("model_type must be 0 (GPT-2), 1 (T5) or 2 (Whisper), got ", type);
  return search_beams(n, static_cast<GeneratorType>(type));
}

Results whisper_beam_search(Node &n) {
  expect_default(n, "model_type", 2);
  return search_beams(n, GeneratorType::whisper);
}

} // namespace

Tensor repeat_for_beams(const Tensor &x, const Dim &beams, int64_t axis) {
  if (beams == 1) return x;
  Shape spread = x.shape(), merged = x.shape();
  spread.insert(spread.begin() + normalize_axis(axis, x.rank()) + 1, beams);
  merged[axis] = merged[axis] * beams;
  return reshape(broadcast_to(expand_dims(x, axis + 1), spread), merged);
}

Tensor with_checked_shape(std::string_view name, const Tensor &x, const Shape &shape) {
  expect_rank(name, x, std::ssize(shape));
  for (int64_t axis = 0; axis < x.rank(); ++axis)
    add_check(graph_of(x), {Relation::equal, shape[axis], x.dim(axis),
                            message("axis ", axis, " of ", name, " must have size {}, got {}")});
  return conform_to(x, shape);
}

Tensor optional_scalar(Node &n, size_t index) {
  Tensor x = n.optional_input(index);
  return x ? reshape(x, {}) : x;
}

std::vector<Rule> generation_rules() {
  return {
      {"com.microsoft.BeamSearch", 1, beam_search},
      {"com.microsoft.GreedySearch", 1, [](Node &n) { return search_one_sequence(n, false); }},
      {"com.microsoft.Sampling", 1, [](Node &n) { return search_one_sequence(n, true); }},
      {"com.microsoft.WhisperBeamSearch", 1, whisper_beam_search},
  };
}

} // namespace sartor::onnx::microsoft
