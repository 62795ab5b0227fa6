#include "reference/assumptions.h"

#include "base/message.h"

namespace sartor {

const PortValue &Assumptions::given(const std::string &input, std::string_view what) const {
  static const PortValue nothing;
  if (!inputs_) throw NeedsInputs(message("the ", what, " of the input ", quote(input)));
  const PortValue *value = find_value(*inputs_, input);
  return value ? *value : nothing;
}

bool Assumptions::is_given(const std::string &input) {
  if (inputs_ && find_value(*inputs_, input)) answers_.overridden.insert(input);
  return answers_.overridden.contains(input);
}

TensorType Assumptions::ranked_type(const Port &input) {
  NamedValues one{{input.name, given(input.name, "rank")}};
  int64_t rank = answers_.ranks[input.name] = rank_of(InputViews(one).inputs[0].value);
  TensorType type = input.type;
  if (rank == mixed_ranks) return type;
  type.rank_kind = RankKind::known;
  for (int64_t axis = 0; axis < rank; ++axis)
    type.shape.push_back(type.is_tensor() ? Dim(axis_symbol(input.name, axis)) : varying_size);
  return type;
}

Array Assumptions::value_of(const std::string &input) {
  const auto &value = std::get<Array>(given(input, "value"));
  if (value.size() > 0 && !value.bytes())
    fail("expected the host to hold ", quote(input),
         ", which decides a rank or an axis, got it on a GPU");
  return answers_.values[input] = value.copy();
}

int64_t Assumptions::value_of(const Dim &size) {
  if (size.is_constant()) return size.value();
  if (!inputs_) throw NeedsInputs(message("the size ", size));
  return answers_.sizes.emplace_back(size, size.substitute(bindings_).value()).second;
}

} // namespace sartor
