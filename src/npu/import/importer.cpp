#include "npu/import/importer.h"

#include "npu/import/rules.h"
#include "npu/tosa/check.h"
#include "npu/tosa/file.h"

namespace sartor::tosa {
namespace {

using Tensors = std::vector<Tensor>;

const Rules &all_rules() {
  static const Rules rules = [] {
    Rules all;
    for (Rules family :
         {elementwise_rules(), movement_rules(), contraction_rules(), resize_rules()})
      all.merge(family);
    return all;
  }();
  return rules;
}

/// Gives `ids` of `from` their places in `to`, and renumbers them.
void move_values(const Module &from, Module &to, std::map<ValueId, ValueId> &moved, ValueIds &ids) {
  for (ValueId &id : ids) id = moved.contains(id) ? moved[id] : moved[id] = to.add(from[id]);
}

void move_values(const Module &from, Module &to, std::map<ValueId, ValueId> &moved, Body &body) {
  move_values(from, to, moved, body.inputs);
  for (Operator &op : body.operators) {
    for (ValueIds *ids : {&op.inputs, &op.outputs}) move_values(from, to, moved, *ids);
    for (Body &inner : op.bodies) move_values(from, to, moved, inner);
  }
  move_values(from, to, moved, body.outputs);
}

class Importer {
public:
  Importer(const Graph &graph, const Source &source)
      : graph_(graph), module_(source.module), custom_(source.custom) {
    expect_valid(module_);
  }

  Graph add_all(bool as_regions) {
    for (const auto &[name, value] : module_.variables)
      variables_[name] =
          graph_.variable(name, value.data ? *value.data : Array::zeros(value.dtype, value.shape));
    for (size_t i = 0; ValueId id : module_.main.inputs)
      tensors_[id] = graph_.typed_input(module_.input_names[i++], module_[id].type());
    for (const Operator &op : module_.main.operators) {
      bool stays = holds_operator(op, {Code::custom, Code::variable_read, Code::variable_write});
      add_operator(op, as_regions && !stays ? &Importer::region_of : &Importer::results_of);
    }
    for (size_t i = 0; const Tensor &result : tensors_of(module_.main.outputs))
      graph_.output(module_.output_names[i++], result);
    return graph_;
  }

  Tensors add_body(const Body &body, const Tensors &inputs) {
    define(body.inputs, inputs);
    for (const Operator &op : body.operators) add_operator(op, &Importer::results_of);
    return tensors_of(body.outputs);
  }

private:
  void define(const ValueIds &ids, const Tensors &tensors) {
    std::vector<TensorType> declared = module_.types_of(ids);
    if (types_of(tensors) != declared)
      fail("expected tensors of ", declared, ", got ", types_of(tensors));
    for (size_t i = 0; i < ids.size(); ++i) tensors_[ids[i]] = tensors[i];
  }

  /// A constant is built at each use, since another block may not see an earlier one.
  Tensors tensors_of(const ValueIds &ids) const {
    Tensors tensors;
    for (ValueId id : ids) {
      const Value &value = module_[id];
      tensors.push_back(value.data ? constant(graph_, *value.data) : tensors_.at(id));
    }
    return tensors;
  }

  void add_operator(const Operator &op, Tensors (Importer::*add)(const Operator &)) {
    SourceLoc source_loc = parse_source_loc(op.source_loc);
    if (add != &Importer::region_of) {
      // A file that Sartor wrote has the op of the original model, which stays in the text.
      if (!source_loc.op.empty()) source_loc = {op.source_loc};
      source_loc.op = def_of(op.code).name;
    }
    SourceLocScope scope(graph_, source_loc);
    in_context(source_loc, [&] { define(op.outputs, (this->*add)(op)); });
  }

  Tensors region_of(const Operator &op) {
    Module alone;
    for (ValueId id : joined(op.inputs, captured_values(module_, op)))
      if (!module_[id].data && !contains(alone.main.inputs, id)) alone.main.inputs.push_back(id);
    Tensors inputs = tensors_of(alone.main.inputs);
    alone.main.operators = {op};
    alone.main.operators[0].source_loc.clear();
    alone.main.outputs = op.outputs;
    alone.input_names.resize(inputs.size());
    alone.output_names.resize(op.outputs.size());
    std::map<ValueId, ValueId> moved;
    move_values(module_, alone, moved, alone.main);
    return call_module(graph_, alone, write_file(alone), inputs, def_of(op.code).name);
  }

  Tensors custom_results(const Attributes &a, const Tensors &inputs) const {
    std::string name = a.domain_name + "." + a.operator_name;
    if (!custom_.contains(name))
      fail("expected a function for ", quote(name),
           " among the custom operators given to `load`, got none");
    return custom_.at(name)(inputs, a.implementation_attrs);
  }

  Tensors results_of(const Operator &op) {
    Tensors inputs = tensors_of(op.inputs);
    auto branch = [&](size_t index) {
      return
          [&, index] { return add_body(op.bodies[index], sublist(inputs, 1, std::ssize(inputs))); };
    };
    switch (op.code) {
    case Code::custom: return custom_results(op.attributes, inputs);
    // Each use of a variable reads its current value, so `identity` captures the value at this
    // point.
    case Code::variable_read: return {identity(variables_.at(op.attributes.name))};
    case Code::variable_write:
      graph_.assign(variables_.at(op.attributes.name), inputs[0]);
      return {};
    case Code::cond_if: return cond(reshape(inputs[0], {}), branch(0), branch(1));
    case Code::while_loop:
      return while_loop(
          [&](const Tensors &values) { return reshape(add_body(op.bodies[0], values)[0], {}); },
          [&](const Tensors &values) { return add_body(op.bodies[1], values); }, inputs);
    default:
      return all_rules().at(op.code)(
          {graph_, op.attributes, inputs, module_.values_of(op.inputs), module_[op.outputs[0]]});
    }
  }

  Graph graph_;
  const Module &module_;
  const CustomOperators &custom_;
  std::map<ValueId, Tensor> tensors_;
  std::map<std::string, Tensor> variables_;
};

} // namespace

Graph import_module(const Source &source) {
  Graph graph = Importer({}, source).add_all(false);
  source_of(graph) = source;
  return graph;
}

Graph import_as_regions(const Source &source) { return Importer({}, source).add_all(true); }

Tensors import_region(const Graph &graph, const Array &file, const Tensors &inputs) {
  Source source{read_file(shared_bytes(file)), {}};
  if (!source.module.variables.empty())
    fail("expected a region without variables, got ", source.module.variables.size());
  return Importer(graph, source).add_body(source.module.main, inputs);
}

Tensors call_module(const Graph &graph, const Module &module, const Array &file,
                    const Tensors &inputs, const std::string &name) {
  std::string types;
  for (ValueId id : module.main.outputs) types += module[id].type().str() + ";";
  std::erase(types, ' ');
  std::ranges::replace(types, ';', ' ');
  return build(graph, ops::CallRegion::def, {{{constant(graph, file)}, inputs}, {name, types}, {}});
}

} // namespace sartor::tosa
