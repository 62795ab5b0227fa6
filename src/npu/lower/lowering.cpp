#include "npu/lower/lowering.h"

#include "graph/rewrite.h"
#include "npu/lower/emitter.h"
#include "npu/tosa/check.h"
#include "runtime/exec/inputs.h"

namespace sartor::tosa {
namespace {

/// TOSA has no run-time errors, so the ops that only check run-time values are removed.
bool drop_checks(const Graph &graph) {
  bool has_dropped = false;
  rewrite(graph, [&](const Node &node) {
    if (!node.is<ops::Check>()) return Replacement();
    has_dropped = true;
    return Replacement(std::vector<Tensor>());
  });
  return has_dropped;
}

class GraphLowerer {
public:
  GraphLowerer(const Target &target, const NamedArrays &variables)
      : facts_(target, true), e_(target, facts_), variables_(variables) {
    e_.default_advice = "`partition` leaves it to the CPU";
  }

  Lowered run(const Graph &graph) {
    if (drop_checks(graph))
      notes_.emplace_back("the model checks values as it runs, and its TOSA form does not");
    std::vector<Node> nodes = body_of(graph).nodes();
    for (const Node &node : nodes)
      if (auto input = node.as<ops::Input>())
        add_port("input", input->name, node.result(), &GraphLowerer::add_input);
    for (const Node &node : nodes)
      if (!node.is<ops::Input>() && !node.is<ops::Output>()) e_.emit(node);
    for (const Node &node : nodes)
      if (auto output = node.as<ops::Output>())
        add_port("output", output->name, output->value, &GraphLowerer::add_output);
    // After a failure, the operands of the failed node would wrongly look unused.
    if (e_.failures.empty()) remove_unused(e_.module);
    Module module = normalized(std::move(e_.module));
    std::vector<Violation> violations;
    for (const Violation &violation : joined(e_.failures, check_module(module, e_.target)))
      // After a failure, an IDENTITY may be just a placeholder, so its violations are not reported.
      if ((e_.failures.empty() || violation.op != "IDENTITY") && !contains(violations, violation))
        violations.push_back(violation);
    return {std::move(module), violations, notes_};
  }

private:
  void add_port(std::string_view kind, const std::string &name, const Tensor &x,
                void (GraphLowerer::*add)(const std::string &, const Tensor &)) {
    std::optional<std::string> variable = variable_of_port(name);
    e_.source_loc = message(variable ? "variable" : kind, " ", quote(variable.value_or(name)));
    DType held = held_type(x.dtype());
    if (!has_fixed_shape(x) || is_complex(held))
      return e_.failures.push_back({"unsupported", e_.source_loc, "",
                                    "expected a tensor of real numbers with a fixed shape", "",
                                    x.type().str()});
    if (held == DType::int32 && held != x.dtype() && kind == "output" &&
        !facts_.assumed_ranges.fits_int32(x))
      e_.failures.push_back({"unsupported", e_.source_loc, "",
                             "expected values that are known to fit int32", "", x.type().str(),
                             std::string(narrowing_advice)});
    if (held != x.dtype())
      notes_.push_back(message(e_.source_loc, " is ", held, " in place of ", x.dtype(),
                               held == DType::int32 ? "" : ", with the same bits"));
    (this->*add)(name, x);
  }

  void add_input(const std::string &name, const Tensor &x) {
    ValueId value = e_.declare(x, sizes_of(x));
    std::optional<std::string> variable = variable_of_port(name);
    if (!variable) {
      e_.module.main.inputs.push_back(value);
      e_.module.input_names.push_back(name);
      return;
    }
    e_.module.variables[*variable] = {e_.dtype(value), sizes_of(x),
                                      converted(variables_.at(*variable), e_.dtype(value))};
    e_.add({Code::variable_read, {}, {value}, {.name = *variable}});
  }

  void add_output(const std::string &name, const Tensor &x) {
    ValueId value = e_.whole(x);
    if (std::optional<std::string> variable = variable_of_port(name))
      return e_.add({Code::variable_write, {value}, {}, {.name = *variable}});
    e_.module.main.outputs.push_back(value);
    e_.module.output_names.push_back(name);
  }

  GraphFacts facts_;
  Emitter e_;
  const NamedArrays &variables_;
  std::vector<std::string> notes_;
};

} // namespace

Lowered lower(const Graph &graph, const Target &target, const NamedArrays &variables) {
  return GraphLowerer(target, variables).run(graph);
}

} // namespace sartor::tosa
