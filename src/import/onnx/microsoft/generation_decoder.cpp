// How the generation ops feed their subgraphs.
#include "import/onnx/microsoft/generation.h"

namespace sartor::onnx::microsoft {
namespace {

/// The size that a subgraph declares for an axis of an input, or -1.
int64_t declared_input_size(const ValueInfoProto &input, size_t axis) {
  return input.type.shape && axis < input.type.shape->size() ? (*input.type.shape)[axis].value : -1;
}

/// GPT's cache of no tokens: [2, batch, heads, 0, depth].
Tensor empty_gpt_cache(const Graph &graph, const ValueInfoProto &input, const Dim &batch) {
  int64_t heads = declared_input_size(input, 2), depth = declared_input_size(input, 4);
  TensorType type = declared_type(input.type, input.name);
  if (heads < 1 || depth < 1)
    fail("the decoder's input ", quote(input.name),
         " must be [2, batch, heads, length, depth] with constant heads and depth, got ", type);
  return broadcast_to(constant(graph, Array::zeros(type.dtype, {})), {2, batch, heads, 0, depth});
}

Tensor last_column(const Tensor &x) { return take(x, sizes(graph_of(x), {x.dim(1) - 1}), 1); }

} // namespace

SubgraphDecoder::SubgraphDecoder(Node &n, GeneratorType type, const Tensor &attention_mask,
                                 Dim beams)
    : n_(n), type_(type), beams_(std::move(beams)),
      decoder_(*n.attribute<const GraphProto *>("decoder")),
      row_axis_(type == GeneratorType::gpt ? 1 : 0) {
  if (decoder_takes("past_sequence_length"))
    fail("expected a decoder whose caches grow, got one with the input \"past_sequence_length\": "
         "export it without past_present_share_buffer");
  if (decoder_.inputs.size() < 4 || decoder_.outputs.size() < 2)
    fail("the decoder must have 4 inputs and 2 outputs or more, got ", decoder_.inputs.size(),
         " and ", decoder_.outputs.size());
  Tensor mask = attention_mask;
  if (type != GeneratorType::whisper) {
    expect_rank("input_ids", n.input(0), 2);
    if (mask) mask = with_checked_shape("attention_mask", mask, n.input(0).shape());
  }
  Tensors outputs = type == GeneratorType::gpt  ? start_gpt(mask)
                    : type == GeneratorType::t5 ? start_t5(mask)
                                                : start_whisper();
  if (prompt.dtype() != DType::int32) fail("the tokens must be int32, got ", prompt.type());
  if (outputs.size() != decoder_.outputs.size())
    fail("the first step must give ", decoder_.outputs.size() - 1,
         " caches, as the decoder does, got ", outputs.size() - 1);

  Tensor logits = last_logits(outputs[0]);
  logits = with_checked_shape("the logits", logits, {prompt.dim(0), logits.dim(1)});
  first.logits = repeat_for_beams(logits, beams_);
  for (const Tensor &cache : sublist(outputs, 1, std::ssize(outputs))) {
    expect_rank("a cache", cache, row_axis_ + 4);
    Shape shape = cache.shape();
    shape[row_axis_] = prompt.dim(0);
    first.caches.push_back(
        repeat_for_beams(with_checked_shape("a cache", cache, shape), beams_, row_axis_));
  }
  prompt = repeat_for_beams(prompt, beams_);
  for (Tensors *group : {&context_, &cross_caches_})
    for (Tensor &x : *group) x = repeat_for_beams(x, beams_);
}

Tensors SubgraphDecoder::start_gpt(Tensor mask) {
  n_.ignore("decoder_start_token_id");
  prompt = n_.input(0);
  n_.require({Relation::at_most, 1, prompt.dim(1), "input_ids must have {} token or more, got {}"});
  // Positions skip the pad tokens, whatever a given mask says.
  Tensor is_token = astype(not_equal(prompt, n_.attribute<int64_t>("pad_token_id")), DType::int32);
  if (!mask) mask = is_token;
  Tensors inputs{prompt, astype(cumsum(is_token, 1, true), DType::int32) * is_token, mask};
  for (size_t i = inputs.size(); i < decoder_.inputs.size(); ++i)
    inputs.push_back(empty_gpt_cache(n_.graph, decoder_.inputs[i], prompt.dim(0)));
  prompt_mask_ = repeat_for_beams(mask, beams_);
  first_position_ = repeat_for_beams(astype(sum(is_token, 1, true), DType::int32), beams_);
  return call(n_.has("init_decoder") ? "init_decoder" : "decoder", inputs);
}

Tensors SubgraphDecoder::start_t5(Tensor mask) {
  Tensor ids = n_.input(0);
  if (!mask) {
    // Only padding on the left is hidden, since a final EOS may be the pad token too.
    Tensor is_token = astype(not_equal(ids, n_.attribute<int64_t>("pad_token_id")), DType::int32);
    mask = astype(greater(cumsum(is_token, 1), 0), DType::int32);
  }
  prompt = start_tokens();
  if (decoder_takes("encoder_input_ids")) context_.push_back(ids);
  context_.push_back(mask);
  const GraphProto &encoder = *n_.attribute<const GraphProto *>("encoder");
  Tensors outputs =
      call("encoder", encoder.inputs.size() > 2 ? Tensors{ids, mask, prompt} : Tensors{ids, mask});
  if (outputs.size() + 1 != decoder_.outputs.size()) return split_encoder_outputs(outputs);

  // This encoder gives the cross-attention caches alone, and the decoder runs the first step.
  cross_caches_ = outputs;
  Tensors inputs = joined(Tensors{prompt}, context_);
  for (const Tensor &cross : cross_caches_) {
    expect_rank("a cache", cross, 4);
    inputs.push_back(
        broadcast_to(scalar_like(cross, 0), {prompt.dim(0), cross.dim(1), 0, cross.dim(3)}));
  }
  return call("decoder", joined(inputs, cross_caches_));
}

Tensors SubgraphDecoder::start_whisper() {
  Tensor features = n_.input(0);
  expect_rank("the input features", features, 3);
  if (Tensor given = n_.optional_input(10)) {
    n_.ignore("decoder_start_token_id");
    expect_rank("decoder_input_ids", given, 2);
    prompt = with_checked_shape("decoder_input_ids", given, {features.dim(0), given.dim(1)});
  } else {
    prompt = start_tokens();
  }
  return split_encoder_outputs(call("encoder", {features, prompt}));
}

Tensor SubgraphDecoder::start_tokens() const {
  auto token = static_cast<int32_t>(at_least(n_, "decoder_start_token_id", 0));
  return broadcast_to(constant(n_.graph, Array::scalar(token)), {n_.input(0).dim(0), 1});
}

Tensors SubgraphDecoder::split_encoder_outputs(const Tensors &outputs) {
  int64_t caches = std::ssize(decoder_.outputs) - 1;
  if (std::ssize(outputs) != 2 + 2 * caches)
    fail("the encoder must give the logits, the hidden states and ", 2 * caches, " caches, got ",
         outputs.size(), " outputs");
  if (decoder_takes("encoder_hidden_states")) context_.push_back(outputs[1]);
  cross_caches_ = sublist(outputs, 2 + caches, std::ssize(outputs));
  return joined(Tensors{outputs[0]}, sublist(outputs, 2, 2 + caches));
}

bool SubgraphDecoder::decoder_takes(std::string_view name) const {
  return std::ranges::find(decoder_.inputs, name, &ValueInfoProto::name) != decoder_.inputs.end();
}

Tensors SubgraphDecoder::call(std::string_view subgraph, const Tensors &inputs) const {
  Tensors outputs = n_.subgraph(subgraph, inputs);
  if (outputs.empty()) fail("the ", subgraph, " must have outputs, got none");
  return outputs;
}

Tensor SubgraphDecoder::last_logits(const Tensor &logits) const {
  expect_rank("the logits", logits, 3);
  Tensor last = astype(squeeze(last_column(logits), 1), DType::float32);
  // Exporters may pad the vocabulary, and then state its true size.
  int64_t vocabulary = n_.integer("vocab_size", -1);
  if (vocabulary <= 0) return last;
  n_.require({Relation::at_most, vocabulary, last.dim(1),
              "vocab_size ({}) must not exceed the width of the logits ({})"});
  return conform_to(columns_of(last, 0, vocabulary), {last.dim(0), vocabulary});
}

Tensors SubgraphDecoder::gpt_inputs(const Tensor &sequences) const {
  Dim generated = sequences.dim(1) - prompt.dim(1);
  Tensor mask = conform_to(pad_ends(prompt_mask_, 1, {0, 0}, {0, generated}), sequences.shape());
  return {last_column(sequences), first_position_ + (generated - 1), mask};
}

SubgraphDecoder::Step SubgraphDecoder::next(const Tensor &sequences, Tensors caches,
                                            const Tensor &parents) const {
  // A loop gives each growing axis its own symbol, which hides that the lengths are equal.
  int64_t length_axis = row_axis_ + 2;
  Dim past = type_ == GeneratorType::gpt ? sequences.dim(1) - 1 : caches[0].dim(length_axis);
  auto with_length = [&](const Tensor &cache, size_t index, const Dim &length) {
    Shape shape = first.caches[index].shape();
    shape[length_axis] = length;
    return with_checked_shape("a cache", cache, shape);
  };
  for (size_t i = 0; i < caches.size(); ++i) {
    caches[i] = with_length(caches[i], i, past);
    if (parents) caches[i] = take(caches[i], parents, row_axis_);
  }
  // The decoder of an encoder-decoder model takes the whole sequence, unless it declares length 1.
  Tensors inputs = type_ == GeneratorType::gpt ? gpt_inputs(sequences)
                   : declared_input_size(decoder_.inputs[0], 1) == 1
                       ? Tensors{last_column(sequences)}
                       : Tensors{sequences};
  Tensors outputs = call("decoder", joined(inputs, context_, caches, cross_caches_));
  for (size_t i = 0; i < caches.size(); ++i) {
    expect_rank("a cache", outputs[i + 1], row_axis_ + 4);
    caches[i] = with_length(outputs[i + 1], i, outputs[i + 1].dim(length_axis));
  }
  return {with_checked_shape("the logits", last_logits(outputs[0]), first.logits.shape()), caches};
}

} // namespace sartor::onnx::microsoft
