#include "analysis/profile/random_inputs.h"

#include "runtime/exec/inputs.h"
#include "runtime/state/program_state.h"
#include "support/message.h"
#include "support/random_array.h"

namespace sartor::analysis {

NamedValues with_random_inputs(NamedValues inputs, const Signature &signature, Bindings bindings,
                               const Bindings &pinned) {
  const std::vector<Port> &needed = signature.inputs;
  std::vector<Port> ports = joined(needed, signature.default_inputs);
  for (const auto &[name, value] : inputs) bind_input(find_input(ports, name), value, bindings);
  bindings.insert(pinned.begin(), pinned.end());
  choose_sizes(
      needed,
      [&](const std::string &name) {
        return find_details(signature.details, ports, name).usual_shape;
      },
      bindings);
  std::mt19937_64 generator(0); // NOLINT(bugprone-random-generator-seed): runs must repeat.
  for (const Port &port : needed) {
    if (find_value(inputs, port.name) || port.type.is_optional()) continue;
    if (!port.type.is_ranked())
      fail("input ", quote(port.name), ": expected a file for ", port.type,
           ", which has no rank to make up, got none");
    inputs.emplace_back(
        port.name, random_array(port.type.dtype, evaluate(port.type.shape, bindings), generator));
  }
  return inputs;
}

} // namespace sartor::analysis
