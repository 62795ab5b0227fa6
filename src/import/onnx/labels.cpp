#include "import/onnx/labels.h"

#include "import/onnx/model.h"
#include "import/onnx/tidy.h"
#include "support/message.h"

#include <unordered_map>

namespace sartor::onnx {
namespace {

using Strings = std::vector<std::string>;
using AttributeType = AttributeProto::Type;

/// The index of each string in `labels`. Missing strings are appended to `labels`.
Ints intern_strings(const Strings &strings, Strings &labels) {
  std::unordered_map<std::string, int64_t> known;
  for (int64_t i = 0; i < std::ssize(labels); ++i) known.emplace(labels[i], i);
  Ints positions;
  for (const std::string &text : strings) {
    auto [entry, is_new] = known.emplace(text, std::ssize(labels));
    if (is_new) labels.push_back(text);
    positions.push_back(entry->second);
  }
  return positions;
}

/// Removes the attribute, if the node has it.
std::optional<AttributeProto> take_attribute(NodeProto &node, std::string_view name) {
  auto found = std::ranges::find(node.attributes, name, &AttributeProto::name);
  if (found == node.attributes.end()) return std::nullopt;
  AttributeProto attribute = std::move(*found);
  node.attributes.erase(found);
  return attribute;
}

/// Removes and gives the list of strings `name`, or the tensor of strings `tensor_name`.
Strings take_strings(NodeProto &node, std::string_view name, std::string_view tensor_name = {}) {
  auto found = std::ranges::find(node.attributes, tensor_name, &AttributeProto::name);
  if (found != node.attributes.end() && found->tensor && found->tensor->data_type == string_type) {
    Strings strings = found->tensor->texts;
    node.attributes.erase(found);
    return strings;
  }
  std::optional<AttributeProto> list = take_attribute(node, name);
  if (!list) return {};
  return list->type == AttributeType::text ? Strings{list->text} : list->texts;
}

Ints take_integers(NodeProto &node, std::string_view name) {
  return take_attribute(node, name).value_or(AttributeProto()).integers;
}

AttributeProto &set_attribute(NodeProto &node, std::string_view name, AttributeType type) {
  take_attribute(node, name);
  AttributeProto &attribute = node.attributes.emplace_back();
  attribute.name = name;
  attribute.type = type;
  return attribute;
}

void set_integers(NodeProto &node, std::string_view name, Ints values) {
  set_attribute(node, name, AttributeType::integers).integers = std::move(values);
}

void make_identity(NodeProto &node) {
  node.op_type = "Identity";
  node.domain.clear();
  node.attributes.clear();
}

class StringReplacer {
public:
  Labels run(GraphProto &graph) {
    for (TensorProto &tensor : graph.initializers) {
      if (tensor.data_type != string_type) continue;
      replace_tensor(tensor, tensor.name);
      std::erase_if(graph.inputs, [&](const auto &input) { return input.name == tensor.name; });
    }
    for (NodeProto &node : graph.nodes) visit(node);
    for (ValueInfoProto &output : graph.outputs) {
      const Labelled *value = find(output.name);
      if (!value) continue;
      result_.of_outputs[output.name] = value->labels;
      output.type = {Container::tensor,
                     static_cast<int64_t>(value->is_map ? DType::float32 : DType::int64),
                     {}};
    }
    return result_;
  }

private:
  struct Labelled {
    Strings labels;
    /// Whether the value holds scores with a column for each label, and not label indices.
    bool is_map = false;
  };

  const Labelled *find(const std::string &name) const {
    auto entry = values_.find(name);
    return entry == values_.end() ? nullptr : &entry->second;
  }

  void replace_tensor(TensorProto &tensor, const std::string &name) {
    tensor.integers = intern_strings(tensor.texts, values_[name].labels);
    tensor.data_type = static_cast<int64_t>(DType::int64);
  }

  void visit(NodeProto &node) {
    if (values_.empty() && node.domain != "ai.onnx.ml" && !is_constant_node(node)) return;
    SourceLoc source_loc = source_loc_of(node);
    Strings operands = names_read_by(node);
    // Where a node handles strings at all, they are its first input.
    bool is_handled = !node.outputs.empty() && replace(node) && !operands.empty();
    for (size_t i = is_handled ? 1 : 0; i < operands.size(); ++i)
      if (const Labelled *value = find(operands[i]))
        result_.problems.push_back(message(
            source_loc, ": expected numbers, got ", value->is_map ? "the maps " : "strings in ",
            quote(operands[i]), ", which may only be passed on to an output"));
  }

  /// Gives whether the node can take the strings or maps of its first input.
  bool replace(NodeProto &node) {
    const Labelled *first = node.inputs.empty() ? nullptr : find(node.inputs[0]);
    std::string op = qualified_op(node);
    if (first && passes_on(node, *first)) {
      values_[node.outputs[0]] = *first;
      return true;
    }
    if (op == "ai.onnx.ml.LabelEncoder" || op == "ai.onnx.ml.CategoryMapper")
      return !(first && first->is_map) && replace_encoder(node, first);
    if (op == "ai.onnx.ml.ZipMap") replace_zip_map(node);
    if (op.starts_with("ai.onnx.ml.") && op.ends_with("Classifier")) replace_classes(node);
    if (op == "Constant")
      for (const AttributeProto &attribute : node.attributes)
        if (attribute.tensor && attribute.tensor->data_type == string_type)
          replace_tensor(*attribute.tensor, node.outputs[0]);
    return false;
  }

  /// Whether the result holds only elements of the first input. A cast to strings becomes a no-op.
  static bool passes_on(NodeProto &node, const Labelled &first) {
    static constexpr std::array<std::string_view, 12> moving_ops{
        "Expand",  "Flatten", "Gather", "GatherElements", "GatherND",  "Reshape",
        "Squeeze", "Slice",   "Tile",   "Transpose",      "Unsqueeze", "Compress"};
    std::string op = qualified_op(node);
    if (op == "Identity" || first.is_map) return op == "Identity";
    if (op == "Cast" && std::ranges::any_of(node.attributes, [](const AttributeProto &attribute) {
          return attribute.name == "to" && attribute.integer == string_type;
        })) {
      make_identity(node);
      return true;
    }
    return contains(moving_ops, op) || op == "ai.onnx.ml.ArrayFeatureExtractor" ||
           (op == "Concat" && node.inputs.size() == 1);
  }

  void replace_zip_map(NodeProto &node) {
    Strings labels = take_strings(node, "classlabels_strings");
    if (labels.empty())
      for (int64_t label : take_integers(node, "classlabels_int64s"))
        labels.push_back(to_text(label));
    values_[node.outputs[0]] = {labels, true};
    make_identity(node);
  }

  void replace_classes(NodeProto &node) {
    Strings classes = take_strings(node, "classlabels_strings");
    if (classes.empty()) return;
    bool is_tree = node.op_type.starts_with("Tree");
    Strings labels;
    set_integers(node, is_tree ? "classlabels_int64s" : "classlabels_ints",
                 intern_strings(classes, labels));
    if (!node.outputs[0].empty()) values_[node.outputs[0]] = {labels};
  }

  /// Rewrites the node as a numeric `LabelEncoder`. `first` is the input, if that holds strings.
  bool replace_encoder(NodeProto &node, const Labelled *first) {
    Strings keys = take_strings(node, "keys_strings", "keys_tensor");
    Strings values = take_strings(node, "values_strings", "values_tensor");
    // These two forms map either way, by the type of their input.
    bool is_mapper = node.op_type == "CategoryMapper";
    Strings both = take_strings(node, is_mapper ? "cats_strings" : "classes_strings");
    if (!both.empty()) {
      set_integers(node, first ? "values_int64s" : "keys_int64s",
                   is_mapper ? take_integers(node, "cats_int64s")
                             : axis_range(0, std::ssize(both)));
      (first ? keys : values) = both;
      node.op_type = "LabelEncoder";
    }
    if (!keys.empty() && !first) {
      result_.problems.push_back(message(
          source_loc_of(node), ": expected numbers as keys, got strings, which are out of scope"));
    } else if (!keys.empty()) {
      Strings labels = first->labels;
      set_integers(node, "keys_int64s", intern_strings(keys, labels));
    }
    if (!values.empty()) {
      Strings fallback = take_strings(node, "default_string", "default_tensor");
      if (fallback.empty()) fallback = {"_Unused"};
      Strings &labels = values_[node.outputs[0]].labels;
      set_integers(node, "values_int64s", intern_strings(values, labels));
      set_attribute(node, "default_int64", AttributeType::integer).integer =
          intern_strings(fallback, labels)[0];
    }
    return !keys.empty();
  }

  std::map<std::string, Labelled> values_;
  Labels result_;
};

} // namespace

Labels replace_strings_by_positions(GraphProto &graph) { return StringReplacer().run(graph); }

} // namespace sartor::onnx
