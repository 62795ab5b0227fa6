#include "import/onnx/importer.h"

#include "import/onnx/rules.h"

namespace sartor::onnx {
namespace {

// A later opset may give an op another meaning under the same name.
constexpr int64_t newest_opset = 29;

class Importer {
public:
  Importer(const SharedBytes &bytes, const std::filesystem::path &path)
      : model_(parse_model(bytes.view)), tensors_(bytes, path) {}

  Graph run() {
    const GraphProto &source = model_.graph;
    if (opset("") > newest_opset)
      fail("the opset may be ", newest_opset, " at most, got ", opset(""));
    if (source.sparse_initializers > 0)
      fail("expected dense initializers, got ", source.sparse_initializers, " sparse ones");
    for (const TensorProto &tensor : source.initializers)
      attempt(message("initializer ", quote(tensor.name)), {tensor.name},
              [&] { define(tensor.name, constant(graph_, tensors_.read(tensor))); });
    std::set<std::string> initialized;
    for (const auto &[name, tensor] : values_) initialized.insert(name);
    for (const ValueInfoProto &input : source.inputs)
      if (!initialized.contains(input.name))
        attempt(message("input ", quote(input.name)), {input.name}, [&] { add_input(input); });
    for (const NodeProto &node : source.nodes) add_node(node);
    for (const ValueInfoProto &output : source.outputs)
      attempt(message("output ", quote(output.name)), {}, [&] { add_output(output); });

    if (problems_.size() == 1) fail(problems_[0]);
    if (!problems_.empty()) fail(problems_.size(), " problems:\n  ", join(problems_, "\n  "));
    return graph_;
  }

private:
  int64_t opset(const std::string &domain) const {
    auto entry = model_.opsets.find(domain);
    return entry == model_.opsets.end() ? 0 : entry->second;
  }

  /// Notes a failure and goes on. The values that were to be defined become empty tensors.
  template <typename Action>
  void attempt(const std::string &what, const std::vector<std::string> &defines, Action action) {
    OriginScope origin(graph_, what);
    try {
      action();
    } catch (const Error &error) {
      problems_.push_back(message(what, ": ", error.what()));
    }
    for (const std::string &name : defines) values_.try_emplace(name);
  }

  void define(const std::string &name, const Tensor &tensor) {
    if (!values_.emplace(name, tensor).second)
      fail("expected a new name, got ", quote(name), " again");
    name_tensor(name, tensor);
  }

  Tensor value(const std::string &name) const {
    auto entry = values_.find(name);
    if (entry == values_.end())
      fail("expected the name of an input, an initializer or an earlier result, got ", quote(name));
    return entry->second;
  }

  void add_input(const ValueInfoProto &input) {
    if (!input.is_tensor) fail("expected a tensor, got another kind of value");
    if (!input.shape) fail("expected a shape, got none");
    Shape shape;
    for (const ValueInfoProto::Axis &axis : *input.shape) {
      // Converters write these where they know nothing of a size: they do not make two sizes equal.
      bool is_unnamed = contains(std::array{"", "?", "-1", "None"}, axis.name);
      if (axis.value >= 0)
        shape.emplace_back(axis.value);
      else
        shape.emplace_back(is_unnamed ? message(input.name, "_dim", shape.size()) : axis.name);
    }
    define(input.name, graph_.input(input.name, shape, element_type(input.data_type)));
  }

  void add_output(const ValueInfoProto &output) {
    Tensor tensor = value(output.name);
    if (!tensor || !listed_outputs_.insert(output.name).second) return;
    if (output.data_type != 0 && element_type(output.data_type) != tensor.dtype())
      fail("expected ", element_type(output.data_type), " as declared, got ", tensor.type());
    sartor::output(tensor, output.name);
  }

  static std::string describe(const NodeProto &node) {
    std::string op = quote(node.domain.empty() ? node.op_type : node.domain + "." + node.op_type);
    op = op.substr(1, op.size() - 2);
    if (!node.name.empty() || node.outputs.empty())
      return message("node ", quote(node.name), " (", op, ")");
    return message("node for ", quote(node.outputs[0]), " (", op, ")");
  }

  /// Reports the node if it has no rule, and likewise those of its subgraphs.
  const Rule *rule_for(const NodeProto &node) {
    const Rule *rule = node.domain.empty() ? find_rule(node.op_type, opset("")) : nullptr;
    if (!rule)
      problems_.push_back(message(describe(node), ": expected a supported op, got one that is not ",
                                  "supported at opset ", opset(node.domain)));
    for (const AttributeProto &attribute : node.attributes)
      for (const GraphProto &subgraph : attribute.graphs)
        for (const NodeProto &inner : subgraph.nodes) rule_for(inner);
    return rule;
  }

  void add_node(const NodeProto &proto) {
    const Rule *rule = rule_for(proto);
    attempt(describe(proto), proto.outputs, [&] {
      if (!rule) return;
      std::vector<Tensor> inputs;
      for (const std::string &name : proto.inputs) {
        inputs.push_back(name.empty() ? Tensor() : value(name));
        if (!name.empty() && !inputs.back()) return; // Its cause has been reported.
      }
      try {
        apply(*rule, proto, inputs);
      } catch (const Error &error) {
        fail(error.what(), " (opset ", opset(""), ")");
      }
    });
  }

  void apply(const Rule &rule, const NodeProto &proto, const std::vector<Tensor> &inputs) {
    Node node(proto, inputs, graph_, known_, tensors_);
    std::vector<Tensor> results = rule.build(node).tensors;
    node.expect_all_read();
    for (size_t i = 0; i < proto.outputs.size(); ++i) {
      if (proto.outputs[i].empty()) continue;
      if (i >= results.size())
        fail("expected ", results.size(), " outputs at most, got also ", quote(proto.outputs[i]));
      define(proto.outputs[i], fold_sizes(results[i]));
    }
  }

  /// Cuts the chain behind a tensor of symbolic sizes. Constants wait for `compile`, so that a
  /// weight stays in the graph under its name.
  Tensor fold_sizes(const Tensor &tensor) {
    std::optional<Shape> values = known_.constant(tensor) ? std::nullopt : known_.sizes(tensor);
    if (!values || match<ops::Sizes>(tensor)) return tensor;
    return astype(reshape(sizes(graph_, *values), tensor.shape()), tensor.dtype());
  }

  ModelProto model_;
  TensorReader tensors_;
  Graph graph_;
  KnownValues known_;
  std::unordered_map<std::string, Tensor> values_;
  std::set<std::string> listed_outputs_;
  std::vector<std::string> problems_;
};

} // namespace

Graph import_model(const SharedBytes &bytes, const std::filesystem::path &path) {
  return Importer(bytes, path).run();
}

} // namespace sartor::onnx
