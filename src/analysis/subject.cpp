#include "analysis/subject.h"

#include "analysis/profile/random_inputs.h"
#include "compiler/pinned_copy.h"
#include "compiler/variants.h"
#include "graph/rewrite.h"
#include "graph/rules.h"
#include "runtime/exec/images.h"
#include "runtime/exec/inputs.h"

namespace sartor::analysis {

Subject::Subject(const Graph &model, const std::string &function, CompileOptions with_pins,
                 const std::function<NamedValues(const Signature &)> &inputs_for)
    : options(std::move(with_pins)) {
  ExportOptions pinned{.dims = std::exchange(options.dims, {}),
                       .constants = std::exchange(options.constants, {})};
  expect_function(model, function);
  Signature ports =
      declared_signature(model, function, pins_for(model, pinned.dims, pinned.constants));
  pinned.inputs = inputs_for(ports);
  graph = pinned_copy(model, pinned, function);
  remove_dead_code(graph);
  for (const Port &port : joined(graph.inputs(), graph.default_inputs()))
    if (const PortValue *value = find_value(pinned.inputs, port.name)) {
      inputs.emplace_back(port.name, *value);
      bind_input(port, *value, sizes);
    }
}

Subject::Subject(const Graph &model, const std::string &function, const CompileOptions &with_pins,
                 const NamedValues &given)
    : Subject(model, function, with_pins, [&](const Signature &signature) {
        return with_random_inputs(with_planar_images(given, signature), signature, {},
                                  with_pins.dims);
      }) {}

} // namespace sartor::analysis
