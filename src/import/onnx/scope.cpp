#include "import/onnx/scope.h"

#include "import/common/computed_sizes.h"
#include "import/onnx/rules.h"

namespace sartor::onnx {

void Scope::refuse(const std::string &problem) const {
  import.problems.push_back(source_loc_.empty() ? problem : message(source_loc_, ": ", problem));
  throw Skipped();
}

void Scope::define(const std::string &name, const Tensor &tensor) {
  if (!values_.emplace(name, tensor).second)
    refuse(message("expected a new name, got ", quote(name), " again"));
  if (!outer_ && callers_.empty()) name_tensor(name, tensor);
}

Tensor Scope::value(const std::string &name) const {
  for (const Scope *scope = this; scope; scope = scope->outer_)
    if (auto entry = scope->values_.find(name); entry != scope->values_.end())
      return entry->second ? *entry->second : throw Skipped();
  refuse(message("expected the name of an input, an initializer or an earlier result, got ",
                 quote(name)));
}

void Scope::add_node(const NodeProto &source) {
  source_loc_ = source_loc_of(source);
  source_loc_.callers = callers_;
  auto forget = [](SourceLoc *source_loc) { *source_loc = {}; };
  std::unique_ptr<SourceLoc, decltype(forget)> scope(&source_loc_, forget);
  SourceLocScope source_loc(import.graph, source_loc_);
  std::optional<NodeProto> resolved;
  if (std::ranges::any_of(source.attributes, [](const auto &a) { return !a.reference.empty(); }))
    resolved = with_caller_attributes(source);
  const NodeProto &node = resolved ? *resolved : source;
  std::vector<Tensor> inputs;
  inputs.reserve(node.inputs.size());
  for (const std::string &name : node.inputs)
    inputs.push_back(name.empty() ? Tensor() : value(name));

  const FunctionProto *function = import.model.function_for(node);
  std::vector<Tensor> results = function ? call(*function, node, inputs) : apply_rule(node, inputs);
  for (size_t i = 0; i < node.outputs.size(); ++i) {
    if (node.outputs[i].empty()) continue;
    if (i >= results.size() || !results[i])
      refuse(message("expected ", std::min(i, results.size()), " outputs at most, got also ",
                     quote(node.outputs[i])));
    define(node.outputs[i], with_folded_sizes(import.known, results[i]));
  }
}

std::vector<Tensor> Scope::apply_rule(const NodeProto &proto, const std::vector<Tensor> &inputs) {
  int64_t opset = opset_of(proto, opsets_);
  const Rule *rule = find_rule(qualified_op(proto), opset);
  if (!rule) throw Skipped();
  Node node(proto, inputs, *this);
  // Names of nodes need not be unique.
  KnownValues::GuessSite site{import.graph, source_loc_.str()};
  if (!proto.name.empty() && !proto.outputs.empty()) site.name += " for " + quote(proto.outputs[0]);
  auto restore = [outer = std::exchange(import.known.guess_site, &site)](KnownValues *known) {
    known->guess_site = outer;
  };
  std::unique_ptr<KnownValues, decltype(restore)> scope(&import.known, restore);
  std::vector<Tensor> results;
  try {
    results = rule->build(node).tensors;
  } catch (const Error &error) {
    std::string_view cause = error.what();
    fail(source_loc_, ": ", cause,
         cause.find(" (opset ") == cause.npos ? message(" (opset ", opset, ")") : "");
  }
  try {
    node.expect_all_read();
  } catch (const Error &error) {
    refuse(message(error.what(), " (opset ", opset, ")"));
  }
  return results;
}

std::vector<Tensor> Scope::call(const FunctionProto &function, const NodeProto &node,
                                const std::vector<Tensor> &inputs) const {
  if (inputs.size() > function.inputs.size())
    refuse(message("expected ", function.inputs.size(), " inputs at most, got ", inputs.size()));
  Scope inner(import, function.opsets);
  inner.callers_ = callers_;
  inner.callers_.push_back(source_loc_of(node));
  for (const AttributeProto &attribute : function.attributes)
    inner.attributes_[attribute.name] = &attribute;
  for (const AttributeProto &attribute : node.attributes) {
    if (!inner.attributes_.contains(attribute.name) &&
        !contains(function.attribute_names, attribute.name))
      refuse(message("expected only the function's attributes, got ", quote(attribute.name)));
    if (!attribute.graphs.empty())
      refuse(message("expected no graph among a call's attributes, got ", quote(attribute.name)));
    inner.attributes_[attribute.name] = &attribute;
  }
  for (size_t i = 0; i < function.inputs.size(); ++i)
    inner.define(function.inputs[i], i < inputs.size() ? inputs[i] : Tensor());
  for (const NodeProto &step : function.nodes) inner.add_node(step);
  std::vector<Tensor> results;
  results.reserve(function.outputs.size());
  for (const std::string &name : function.outputs) results.push_back(inner.value(name));
  return results;
}

NodeProto Scope::with_caller_attributes(NodeProto node) const {
  std::erase_if(node.attributes, [&](const AttributeProto &attribute) {
    return !attribute.reference.empty() && !attributes_.contains(attribute.reference);
  });
  for (AttributeProto &attribute : node.attributes) {
    if (attribute.reference.empty()) continue;
    std::string name = attribute.name;
    attribute = *attributes_.at(attribute.reference);
    attribute.name = name;
    if (!attribute.graphs.empty())
      refuse(message("expected no graph among a call's attributes, got ", quote(name)));
  }
  return node;
}

std::vector<Tensor> Scope::read_subgraph(const GraphProto &graph,
                                         const std::vector<Tensor> &inputs) {
  Scope inner(import, opsets_);
  inner.outer_ = this;
  inner.callers_ = callers_;
  inner.attributes_ = attributes_;
  for (size_t i = 0; i < std::min(inputs.size(), graph.inputs.size()); ++i)
    inner.define(graph.inputs[i].name, inputs[i]);
  for (const TensorProto &tensor : graph.initializers)
    if (!inner.defines(tensor.name))
      inner.define(tensor.name, constant(import.graph, import.model.tensors.read(tensor)));
  for (const SparseTensorProto &tensor : graph.sparse_initializers)
    inner.define(tensor.values.name, constant(import.graph, import.model.read(tensor)));
  if (inputs.size() > graph.inputs.size() ||
      !std::ranges::all_of(graph.inputs,
                           [&](const auto &input) { return inner.defines(input.name); }))
    refuse(message("the subgraph must have ", inputs.size(), " inputs, got ", graph.inputs.size()));
  for (const NodeProto &node : graph.nodes) inner.add_node(node);
  std::vector<Tensor> results;
  inner.source_loc_ = source_loc_;
  for (const ValueInfoProto &output : graph.outputs)
    if (!results.emplace_back(inner.value(output.name)))
      refuse(
          message("expected a value for ", quote(output.name), ", got an input that is left out"));
  return results;
}

TensorType declared_type(const TypeProto &declared, const std::string &name) {
  if (!declared.container)
    fail("expected a tensor, or a sequence or an optional of tensors, got another kind of value");
  TensorType type{element_type(declared.data_type), {}, *declared.container};
  if (!declared.shape) type.rank_kind = RankKind::unknown;
  for (const TypeProto::Axis &axis : declared.shape.value_or(std::vector<TypeProto::Axis>{})) {
    // Converters write these names for unknown sizes, so they do not imply that two sizes are
    // equal.
    bool is_unnamed =
        contains(std::array{"", "-1", "None"}, axis.name) || is_data_symbol(axis.name);
    if (axis.value >= 0 || !type.is_tensor())
      type.shape.emplace_back(std::max(axis.value, varying_size));
    else
      type.shape.emplace_back(is_unnamed ? axis_symbol(name, std::ssize(type.shape)) : axis.name);
  }
  return type;
}

} // namespace sartor::onnx
