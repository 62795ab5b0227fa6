// Branches, loops and state.
#include "import/coreml/rules.h"

#include "support/dtype/element.h"

namespace sartor::coreml {
namespace {

Tensor flag_in(const Tensor &predicate) {
  return reshape(with_type(predicate, DType::boolean), {});
}

Results branched(Call &n) {
  Tensor predicate = flag_in(n.input("pred"));
  if (std::optional<Array> fixed = n.known.constant(predicate))
    return n.block(get_element<bool>(*fixed, 0) ? 0 : 1, {});
  return build_cond(predicate, [&] { return n.block(0, {}); }, [&] { return n.block(1, {}); }, {});
}

Results looped(Call &n) {
  auto condition = [&](const Tensors &values) {
    Tensors results = n.block(0, values);
    if (results.size() != 1) fail("the condition must give 1 output, got ", results.size());
    return flag_in(results[0]);
  };
  auto body = [&](const Tensors &values) {
    Tensors next = n.block(1, values);
    // The converter does not distinguish a scalar from a one-element vector.
    for (size_t i = 0; i < std::min(next.size(), values.size()); ++i)
      if (values[i].type().is_tensor() && next[i].type().is_tensor() &&
          values[i].rank() + next[i].rank() == 1)
        next[i] = reshape(next[i], values[i].shape());
    return next;
  };
  return build_while_loop(condition, body, n.inputs("loop_vars"), {});
}

Tensor state_of(Call &n) {
  Tensor state = n.held("input").state;
  if (!state) fail("input must be a state, got another value");
  return state;
}

Results written(Call &n) {
  Tensor state = state_of(n);
  n.graph.assign(state, with_type(n.input("data"), state.dtype()));
  return Tensors();
}

} // namespace

std::vector<Rule> control_rules() {
  return {
      {"cond", 15, branched},
      // `Scope` handles this op itself, since it may hold a string.
      {"const", 15, nullptr},
      {"read_state", 18, [](Call &n) -> Results { return identity(state_of(n)); }},
      {"while_loop", 15, looped},
      {"write_state", 18, written},
  };
}

} // namespace sartor::coreml
