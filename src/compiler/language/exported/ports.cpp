#include "compiler/language/exported/ports.h"

#include "graph/rules.h"
#include "support/dtype/element.h"

namespace sartor::exported {
namespace {

constexpr std::pair<std::string_view, Role> roles_by_name[] = {
    {"input_ids", Role::tokens},           {"attention_mask", Role::mask},
    {"position_ids", Role::positions},     {"cache_position", Role::cache_positions},
    {"seqlens_k", Role::last_positions},   {"total_sequence_length", Role::key_count},
    {"total_seq_len", Role::key_count},    {"use_cache_branch", Role::has_past},
    {"logits_to_keep", Role::logit_count}, {"num_logits_to_keep", Role::logit_count}};

void expect_usable(const DecoderInput &input) {
  const TensorType &type = input.type;
  if (!type.is_tensor() || !type.is_ranked()) fail("expected a tensor of known rank, got ", type);
  if (input.role != Role::tokens && input.role != Role::mask && input.role != Role::positions)
    return;
  if (type.shape.size() != 2 || (type.shape[0].is_constant() && type.shape[0] != 1))
    fail("expected [batch, length], with a batch that is symbolic or 1, got ", type);
  if (type.shape[1].is_constant() && (input.role == Role::mask || type.shape[1] != 1))
    fail("expected a symbolic length, got ", type);
  if (input.role != Role::mask && !is_integer(type.dtype)) fail("expected integers, got ", type);
}

Tensor value_for_role(const DecoderInput &input, const DecoderRun &run) {
  Graph graph = graph_of(run.tokens);
  Dim batch = run.tokens.dim(0), length = run.tokens.dim(1), keys = run.mask.dim(1);
  Shape ones(input.type.shape.size(), 1);
  switch (input.role) {
  case Role::tokens: return run.tokens;
  case Role::mask: return run.mask;
  case Role::positions: return run.positions;
  case Role::cache_positions: return iota(graph, length) + (keys - length);
  case Role::last_positions:
    if (!ones.empty()) ones[0] = batch;
    return reshape(crop(run.positions, {0, length - 1}, {0, 0}), ones);
  case Role::key_count: return reshape(sizes(graph, {keys}), ones);
  case Role::has_past: return reshape(constant(graph, Array::scalar(run.has_past)), ones);
  case Role::logit_count:
  case Role::past: break;
  }
  return reshape(constant(graph, Array::scalar<int64_t>(0)), ones);
}

} // namespace

std::vector<DecoderInput> decoder_inputs(const onnx::InlineModel &model) {
  std::vector<DecoderInput> inputs;
  std::vector<std::string> names;
  for (const Port &port : model.inputs()) {
    const auto *known =
        std::ranges::find(roles_by_name, port.name, &std::pair<std::string_view, Role>::first);
    inputs.push_back({port, known == std::end(roles_by_name) ? Role::past : known->second});
    names.push_back(quote(port.name));
  }
  if (!input_for(inputs, Role::tokens)) {
    constexpr int64_t max_listed = 4;
    if (std::ssize(names) > max_listed)
      names = joined(sublist(names, 0, max_listed), std::vector<std::string>{"..."});
    fail(R"(expected a decoder, with the input "input_ids", got a model with )",
         names.empty() ? "no inputs" : join(names));
  }
  for (const DecoderInput &input : inputs)
    in_context(message("input ", quote(input.name)), [&] { expect_usable(input); });
  return inputs;
}

const DecoderInput *input_for(const std::vector<DecoderInput> &inputs, Role role) {
  auto found = std::ranges::find(inputs, role, &DecoderInput::role);
  return found == inputs.end() ? nullptr : &*found;
}

Tensor input_value(const DecoderInput &input, const DecoderRun &run) {
  SourceLocScope source_loc(graph_of(run.tokens), {"input", input.name});
  Tensor value = value_for_role(input, run);
  return value.dtype() == input.type.dtype ? value : astype(value, input.type.dtype);
}

} // namespace sartor::exported
