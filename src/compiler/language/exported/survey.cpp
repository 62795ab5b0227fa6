#include "compiler/language/exported/survey.h"

#include "compiler/language/exported/patterns.h"
#include "graph/rules.h"
#include "support/shape/polynomial.h"

#include <set>

namespace sartor::exported {
namespace {

class Surveyor {
public:
  Surveyor(const onnx::InlineModel &model, const std::vector<DecoderInput> &inputs)
      : inputs_(inputs), declared_(input_for(inputs, Role::tokens)->type.shape) {
    Dim batch = declared_[0].is_constant() ? declared_[0] : Dim("batch");
    // A merged decoder's branch with a past was traced on one token, and may not be causal.
    survey_.takes_whole_prompts = input_for(inputs, Role::has_past) && !declared_[1].is_constant();
    survey_.takes_one_token = declared_[1].is_constant() || survey_.takes_whole_prompts;
    Dim length = survey_.takes_one_token ? Dim(1) : Dim("length");
    run_ = {graph_.input("tokens", {batch, length}, DType::int64),
            graph_.input("positions", {batch, length}, DType::int64),
            graph_.input("mask", {batch, "keys"}, DType::boolean)};
    for (const DecoderInput &input : inputs)
      values_.push_back(input.role == Role::past ? add_past(input) : input_value(input, run_));
    outputs_ = model.build(graph_, values_);
    nodes_ = body_of(graph_).nodes();
  }

  Survey run() {
    for (size_t i = 0; i < inputs_.size(); ++i)
      if (inputs_[i].role == Role::past)
        in_context(message("input ", quote(inputs_[i].name)),
                   [&] { survey_.caches[inputs_[i].name] = cache_port(values_[i]); });
    if (survey_.caches.empty())
      fail("expected a decoder with a key/value cache among its inputs, got a model without; "
           "Optimum writes one for the task text-generation-with-past");
    Tensor logits = find_logits();
    if (!wanted_logits(logits, run_.tokens, graph_.input("wanted", {"wanted"}, DType::int64)))
      survey_.takes_one_token = true;
    else if (!survey_.takes_one_token && !passes_checks(3, 2)) {
      survey_.takes_one_token = true;
      survey_.takes_whole_prompts = passes_checks(0, 2);
    }
    for (const Node &node : nodes_) {
      if (auto found = LengthSwitch::of(node, run_.mask.dim(1), run_.positions))
        survey_.short_context = found->threshold;
      if (is_any<ops::Dequantize, ops::IntegerMatmul>(node)) survey_.is_quantized = true;
    }
    survey_.table_positions = position_table_rows(nodes_, run_.tokens);
    survey_.batch_obstacle = batch_obstacle();
    return survey_;
  }

private:
  Tensor add_past(const DecoderInput &input) {
    Shape shape = input.type.shape;
    for (int64_t axis = 0; axis < std::ssize(shape); ++axis) {
      Dim &size = shape[axis];
      if (size.is_constant()) continue;
      bool is_batch =
          size == declared_[0] || (axis == 0 && size == Dim(axis_symbol(input.name, 0)));
      size = is_batch ? run_.tokens.dim(0) : Dim("past " + size.symbol());
    }
    return graph_.input("past " + input.name, shape, input.type.dtype);
  }

  CachePort cache_port(const Tensor &past) {
    for (const auto &[name, present] : outputs_) {
      std::optional<CacheAppend> append = CacheAppend::of(present);
      if (!append || !append->past.is(past)) continue;
      if (past.dim(append->axis).is_constant() || !is_float(past.dtype()) || past.rank() < 2)
        fail("expected a cache of floats with a symbolic length, got ", past.type());
      (append->is_scatter ? has_scatters_ : has_concatenations_) = true;
      survey_.has_float16_cache = survey_.has_float16_cache || past.dtype() == DType::float16;
      past_lengths_.insert(past.dim(append->axis).symbol());
      CachePort port{name, {}, std::nullopt, append->axis};
      // The declared sizes may be symbols, even those of the heads.
      for (int64_t axis = 0; axis < past.rank(); ++axis) {
        if (past.dim(axis) == Dim("batch")) port.batch_axis = axis;
        Dim size = past.dim(axis).is_constant() ? past.dim(axis) : append->fresh.dim(axis);
        std::map<std::string, Dim> ones;
        for (const std::string &symbol : symbols_in(size)) ones[symbol] = 1;
        port.sizes.push_back(replace_symbols(size, ones).value());
      }
      return port;
    }
    fail("expected token ids, a mask, positions, or a key/value cache that an output extends, got "
         "another input of ",
         past.dtype());
  }

  Tensor find_logits() {
    auto found = std::ranges::find(outputs_, "logits", &std::pair<std::string, Tensor>::first);
    if (found == outputs_.end())
      found = std::ranges::find_if(outputs_, [&](const auto &output) {
        return std::ranges::none_of(
            survey_.caches, [&](const auto &cache) { return cache.second.output == output.first; });
      });
    if (found == outputs_.end()) fail(R"(expected an output "logits", got only the cache)");
    const auto &[name, logits] = *found;
    if (!logits.type().is_tensor() || logits.rank() != 3 || !is_float(logits.dtype()) ||
        !logits.dim(2).is_constant() || name.find("hidden_state") != name.npos)
      fail("expected logits of [batch, length, vocabulary], got the output ", quote(name), " of ",
           logits.type());
    survey_.logits = name;
    return logits;
  }

  /// Whether the model's checks of sizes allow a run of `length` tokens after `past`.
  bool passes_checks(int64_t past, int64_t length) const {
    std::map<std::string, Dim> sizes{{"batch", 1}, {"length", length}, {"keys", past + length}};
    for (const std::string &symbol : past_lengths_) sizes[symbol] = past;
    return std::ranges::all_of(nodes_, [&](const Node &node) {
      auto op = node.as<ops::Check>();
      return !op || Requirement{parse_relation(op->relation), replace_symbols(op->a, sizes),
                                replace_symbols(op->b, sizes), op->rule}
                        .decide()
                        .value_or(true);
    });
  }

  /// Shorter sequences are padded on the left, so the model must hide those keys, and must not
  /// count them as positions.
  std::string batch_obstacle() const {
    auto has = [&](Role role) { return input_for(inputs_, role) != nullptr; };
    if (std::ranges::any_of(survey_.caches,
                            [](const auto &cache) { return !cache.second.batch_axis; }))
      return "whose cache has no symbolic batch axis";
    if (survey_.short_context > 0) return "whose position tables change with the length";
    if (!has(Role::mask) && (has_concatenations_ || !has(Role::last_positions)))
      return R"(without the input "attention_mask")";
    if (has_concatenations_ && !has(Role::positions)) return R"(without the input "position_ids")";
    if (has(Role::cache_positions) && !has(Role::positions))
      return R"(with the input "cache_position", and without "position_ids")";
    for (const Node &node : has_scatters_ ? attentions_by_lengths(nodes_) : std::vector<Node>())
      if (OpArgs args = node.args(); !key_limits(args)[0].empty())
        return "whose GroupQueryAttention has a bias";
    return {};
  }

  const std::vector<DecoderInput> &inputs_;
  /// The declared shape of the tokens.
  Shape declared_;
  Graph graph_;
  DecoderRun run_;
  std::vector<Tensor> values_;
  std::vector<std::pair<std::string, Tensor>> outputs_;
  std::vector<Node> nodes_;
  /// The symbols for the lengths of the caches.
  std::set<std::string> past_lengths_;
  bool has_scatters_ = false, has_concatenations_ = false;
  Survey survey_;
};

} // namespace

Shape CachePort::shape(const Dim &batch, const Dim &positions) const {
  Shape whole = to_shape(sizes);
  if (batch_axis) whole[*batch_axis] = batch;
  whole[position_axis] = positions;
  return whole;
}

Survey survey_decoder(const onnx::InlineModel &model, const std::vector<DecoderInput> &inputs) {
  return Surveyor(model, inputs).run();
}

} // namespace sartor::exported
