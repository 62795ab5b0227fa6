#include "import/onnx/model.h"

#include "import/onnx/rules.h"
#include "import/onnx/tidy.h"
#include "support/dtype/element.h"
#include "support/integer.h"

namespace sartor::onnx {
namespace {

// A later opset may give an op another meaning under the same name.
constexpr int64_t newest_opset = 29, newest_ml_opset = 5;
constexpr int64_t max_nodes = 1'000'000;
constexpr int max_nesting = 64;

void expect_known_opset(const Opsets &opsets) {
  if (int64_t opset = opset_of({}, opsets); opset > newest_opset)
    fail("the opset may be ", newest_opset, " at most, got ", opset);
}

std::string why_unsupported(const NodeProto &node, int64_t opset) {
  const std::string &op = node.op_type;
  if (op == "CastMap" || op == "DictVectorizer") return "one for maps, which is out of scope";
  if (op == "ZipMap" || op == "CategoryMapper") return "one that only the main graph may hold";
  if (node.domain.ends_with(".training")) return "one of a training domain, which is out of scope";
  if (op == "ImageDecoder") return "image decoding, which is out of scope";
  if (op.starts_with("String") || op == "RegexFullMatch" || op == "TfIdfVectorizer")
    return "one for text, which is out of scope";
  return message("one that is not supported at opset ", opset);
}

bool is_random(const NodeProto &node) {
  const std::string &op = node.op_type;
  return op.starts_with("Random") || op == "Bernoulli" || op == "Multinomial" ||
         (op == "Dropout" && node.inputs.size() > 2) ||
         (op == "Sampling" && (node.inputs.size() < 9 || node.inputs[8].empty()));
}

} // namespace

std::string qualified_op(const NodeProto &node) {
  return node.domain.empty() ? node.op_type : node.domain + "." + node.op_type;
}

SourceLoc source_loc_of(const NodeProto &node) {
  if (!node.name.empty() || node.outputs.empty())
    return SourceLoc::of_node(node.name, qualified_op(node));
  return SourceLoc::of_unnamed_node(node.outputs[0], qualified_op(node));
}

int64_t opset_of(const NodeProto &node, const Opsets &opsets) {
  auto entry = opsets.find(node.domain);
  if (entry != opsets.end()) return entry->second;
  return node.domain.empty() ? newest_opset : node.domain == "ai.onnx.ml" ? newest_ml_opset : 1;
}

Model::Model(const SharedBytes &bytes, const std::filesystem::path &path)
    : proto(parse_model(bytes.view)), tensors(bytes, path) {
  expect_known_opset(proto.opsets);
  tidy(proto);
  labels = replace_strings_by_positions(proto.graph);
  unsupported = labels.problems;
  for (const FunctionProto &function : proto.functions)
    if (!functions_
             .emplace(std::tuple{function.domain, function.name, function.overload}, &function)
             .second)
      fail("expected each function once, got ", quote(function.name), " again");
  survey(proto.graph.nodes, proto.opsets, 0);
}

const FunctionProto *Model::function_for(const NodeProto &node) const {
  if (functions_.empty()) return nullptr;
  auto entry = functions_.find({node.domain, node.op_type, node.overload});
  return entry == functions_.end() ? nullptr : entry->second;
}

int64_t Model::survey(const std::vector<NodeProto> &nodes, const Opsets &opsets, int depth) {
  if (depth > max_nesting)
    fail("functions and subgraphs may nest ", max_nesting,
         " deep, got more, or a function that calls itself");
  int64_t count = 0;
  for (const NodeProto &node : nodes) {
    int64_t opset = opset_of(node, opsets);
    if (const FunctionProto *function = function_for(node)) {
      expect_known_opset(function->opsets);
      if (std::pair key{function, depth}; !inlined_sizes_.contains(key))
        inlined_sizes_.emplace(key, survey(function->nodes, function->opsets, depth + 1));
      count += inlined_sizes_.at({function, depth});
    } else if (!find_rule(qualified_op(node), opset)) {
      unsupported.push_back(message(source_loc_of(node), ": expected a supported op, got ",
                                    why_unsupported(node, opset)));
    }
    has_random_ops = has_random_ops || is_random(node);
    for (const AttributeProto &attribute : node.attributes)
      for (const GraphProto &subgraph : attribute.graphs)
        count += survey(subgraph.nodes, opsets, depth + 1);
    if (++count > max_nodes)
      fail("a model may have ", max_nodes,
           " nodes, those of each function call included, got more");
  }
  return count;
}

Array Model::read(const SparseTensorProto &sparse) {
  Array values = tensors.read(sparse.values);
  Array indices = tensors.read(sparse.indices);
  // Pages of zeros take no memory until they are written.
  int64_t bytes = dtype_size(values.dtype());
  auto pages = allocate_pages(checked_multiply(element_count(sparse.dims), bytes));
  Array dense = Array::view(values.dtype(), sparse.dims, pages.get(), pages);
  // An index is a row of coordinates, or one position in the flattened tensor.
  Ints shape = indices.rank() == 2 ? sparse.dims : Ints{dense.size()};
  if (!is_integer(indices.dtype()) || indices.size() != values.size() * std::ssize(shape))
    fail("expected ", values.size(), " integer indices into ", shape, ", got ", type_of(indices));
  for (int64_t i = 0, next = 0; i < values.size(); ++i) {
    int64_t position = 0;
    for (int64_t size : shape) {
      auto index = get_element<int64_t>(indices, next++);
      if (index < 0 || index >= size)
        fail("index ", index, " is out of range for an axis of size ", size);
      position = position * size + index;
    }
    std::memcpy(dense.bytes() + position * bytes, values.bytes() + i * bytes, bytes);
  }
  return dense;
}

} // namespace sartor::onnx
