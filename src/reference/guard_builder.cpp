#include "reference/guard_builder.h"

#include "support/message.h"

namespace sartor {

GuardBuilder::GuardBuilder(VariantRequest request)
    : request_(std::move(request)), may_guess_(true) {
  answers_.has_relaxed_inputs = !request_.relaxed_inputs.empty();
  answers_.is_lenient = request_.is_lenient;
}

TensorType GuardBuilder::relaxed_type(const Port &input) const {
  auto port = std::ranges::find(request_.relaxed_inputs, input.name, &Port::name);
  bool is_relaxed = port != request_.relaxed_inputs.end() && port->type.is_ranked();
  return is_relaxed ? port->type : input.type;
}

const PortValue &GuardBuilder::given(const std::string &input, std::string_view what) const {
  static const PortValue nothing;
  if (!request_.inputs) throw NeedsInputs(message("the ", what, " of the input ", quote(input)));
  const PortValue *value = find_value(*request_.inputs, input);
  return value ? *value : nothing;
}

bool GuardBuilder::is_given(const std::string &input) {
  if (request_.inputs && find_value(*request_.inputs, input)) answers_.overridden.insert(input);
  return answers_.overridden.contains(input);
}

TensorType GuardBuilder::ranked_type(const Port &input) {
  NamedValues one{{input.name, given(input.name, "rank")}};
  int64_t rank = answers_.ranks[input.name] = rank_of(InputViews(one).inputs[0].value);
  TensorType type = input.type;
  if (rank == mixed_ranks) return type;
  type.rank_kind = RankKind::known;
  for (int64_t axis = 0; axis < rank; ++axis)
    type.shape.push_back(type.is_tensor() ? Dim(axis_symbol(input.name, axis)) : varying_size);
  return type;
}

Array GuardBuilder::value_of(const std::string &input) {
  const auto &value = std::get<Array>(given(input, "value"));
  if (value.size() > 0 && !value.bytes())
    fail("expected the host to hold ", quote(input),
         ", which decides a rank or an axis, got it on a GPU");
  return answers_.values[input] = value.copy();
}

int64_t GuardBuilder::value_of(const Dim &size) {
  if (size.is_constant()) return size.value();
  if (!request_.inputs) throw NeedsInputs(message("the size ", size));
  return answers_.sizes.emplace_back(size, size.substitute(request_.bindings).value()).second;
}

Requirement GuardBuilder::guess(const std::string &name, const Dim &size) {
  ++guess_count_;
  if (!may_guess_) throw NeedsInputs(message("data, at ", name));
  auto &guesses = answers_.guesses;
  size_t index =
      std::ranges::find(guesses, name, &std::pair<std::string, int64_t>::first) - guesses.begin();
  if (index == guesses.size()) guesses.emplace_back(name, request_.guesses[name]);
  return {Relation::equal, size, guesses[index].second, guess_rule(index)};
}

bool GuardBuilder::is_lenient(const std::string &source_loc) {
  if (!request_.is_lenient) answers_.strict_nodes.insert(source_loc);
  return request_.is_lenient;
}

} // namespace sartor
