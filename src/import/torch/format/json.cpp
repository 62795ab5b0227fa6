#include "import/torch/format/json.h"

#include "support/message.h"

#include <nlohmann/json.hpp>

namespace sartor::torch {
namespace {

using Json = nlohmann::json;
using Kind = Value::Kind;

/// Of graphs in graphs, and of the containers that a module takes and gives.
constexpr int max_nesting = 64;

template <typename Read>
auto parsed_with(std::string_view text, Read read) {
  try {
    return read(Json::parse(text));
  } catch (const Json::exception &error) {
    fail("expected JSON as torch.export writes it, got: ", error.what());
  }
}

void expect_nesting(int depth) {
  if (depth > max_nesting) fail("expected a nesting of ", max_nesting, " at most, got more");
}

/// A union is an object with one key.
std::pair<std::string, const Json &> union_member(const Json &json) {
  if (!json.is_object() || json.size() != 1)
    fail("expected an object with one key, got another value");
  return {json.begin().key(), json.begin().value()};
}

/// Older releases lack some fields.
const Json &optional_field(const Json &json, const char *key) {
  static const Json absent;
  return json.contains(key) ? json.at(key) : absent;
}

/// The library would also convert a float, whatever its size.
int64_t read_integer(const Json &json) {
  if (!json.is_number_integer()) fail("expected an integer, got a JSON ", json.type_name());
  return json.get<int64_t>();
}

Value unsupported_value(std::string description) {
  return {.kind = Kind::other, .text = std::move(description)};
}

Value read_scalar_type(int64_t code) {
  using enum DType;
  static const std::map<int64_t, DType> types{{1, uint8},
                                              {2, int8},
                                              {3, int16},
                                              {4, int32},
                                              {5, int64},
                                              {6, float16},
                                              {7, float32},
                                              {8, float64},
                                              {10, complex64},
                                              {12, boolean},
                                              {13, bfloat16},
                                              {28, uint16},
                                              {29, float8_e4m3fn},
                                              {30, float8_e5m2},
                                              {31, float8_e4m3fnuz},
                                              {32, float8_e5m2fnuz},
                                              {33, float8_e8m0fnu},
                                              {34, uint32},
                                              {35, uint64}};
  if (types.contains(code)) return {.kind = Kind::dtype, .dtype = types.at(code)};
  return unsupported_value(code == 9    ? "complex32"
                           : code == 11 ? "complex128"
                                        : message("the element type ", code));
}

SymInt read_sym_int(const Json &json) {
  auto [key, member] = union_member(json);
  if (key == "as_expr") {
    const Json &hint = optional_field(optional_field(member, "hint"), "as_int");
    return {member.at("expr_str"), hint.is_null() ? std::optional<int64_t>() : read_integer(hint)};
  }
  if (member.is_boolean()) return {.hint = member.get<bool>()};
  return member.is_number_integer() ? SymInt{.hint = member.get<int64_t>()} : SymInt{};
}

TensorMeta read_tensor_meta(const Json &json) {
  constexpr int strided_layout = 7;
  TensorMeta meta{json.at("layout") == strided_layout
                      ? read_scalar_type(read_integer(json.at("dtype")))
                      : unsupported_value("a sparse or opaque layout"),
                  {},
                  {},
                  read_sym_int(json.at("storage_offset"))};
  for (const Json &size : json.at("sizes")) meta.sizes.push_back(read_sym_int(size));
  for (const Json &stride : json.at("strides")) meta.strides.push_back(read_sym_int(stride));
  meta.strides.resize(meta.sizes.size());
  return meta;
}

/// JSON has no infinities, so they are strings.
double read_real(const Json &json) {
  if (json == "Infinity") return INFINITY;
  if (json == "-Infinity") return -INFINITY;
  return json == "NaN" ? NAN : json.get<double>();
}

FxGraph read_fx_graph(const Json &json, int depth);

Value read_member(const std::string &key, const Json &json, int depth) {
  static const std::map<std::string, std::string> item_keys{
      {"as_tensors", "as_tensor"},
      {"as_ints", "as_int"},
      {"as_floats", "as_float"},
      {"as_strings", "as_string"},
      {"as_bools", "as_bool"},
      {"as_sym_ints", "as_sym_int"},
      {"as_sym_bools", "as_sym_bool"},
      {"as_sym_floats", "as_sym_float"},
      {"as_int_lists", "as_ints"},
      {"as_float_lists", "as_floats"},
      {"as_nested_tensors", "as_tensors"},
      {"as_optional_tensors", "as_optional_tensor"}};
  expect_nesting(depth);
  if (item_keys.contains(key)) {
    std::vector<Value> items;
    for (const Json &item : json) items.push_back(read_member(item_keys.at(key), item, depth + 1));
    return Value::of_list(std::move(items));
  }
  if (key.starts_with("as_sym_") || key == "as_optional_tensor") {
    auto [inner_key, member] = union_member(json);
    return read_member(inner_key, member, depth + 1);
  }
  if (key == "as_none") return {};
  if (key == "as_tensor") return {.kind = Kind::name, .text = json.at("name")};
  if (key == "as_name") return {.kind = Kind::name, .text = json};
  if (key == "as_bool") return Value::of_flag(json.get<bool>());
  if (key == "as_int") return Value::of_integer(read_integer(json));
  if (key == "as_float") return Value::of_real(read_real(json));
  if (key == "as_complex")
    return {.kind = Kind::complex,
            .items = {Value::of_real(read_real(json.at("real"))),
                      Value::of_real(read_real(json.at("imag")))}};
  if (key == "as_string") return {.kind = Kind::text, .text = json};
  if (key == "as_scalar_type") return read_scalar_type(read_integer(json));
  if (key != "as_graph") return unsupported_value(message("a value of the kind ", quote(key)));
  return {.kind = Kind::graph,
          .graph = std::make_shared<FxGraph>(read_fx_graph(json.at("graph"), depth + 1))};
}

Value read_argument(const Json &json, int depth) {
  auto [key, member] = union_member(json);
  return read_member(key, member, depth);
}

/// Appends the names in `value`, and an empty one for anything else.
void append_names(const Value &value, std::vector<std::string> &names) {
  for (const Value &item : value.items) append_names(item, names);
  if (value.kind != Kind::list) names.push_back(value.kind == Kind::name ? value.text : "");
}

/// The last frame of a Python traceback that is outside PyTorch, or failing that its last frame.
std::string user_site(std::string_view trace) {
  constexpr std::string_view file_mark = "File \"", line_mark = "\", line ";
  std::string site;
  bool is_users = false;
  for (size_t at = trace.find(file_mark); at < trace.size(); at = trace.find(file_mark, at + 1)) {
    std::string_view frame = trace.substr(at + file_mark.size());
    frame = frame.substr(0, frame.find('\n'));
    size_t end = frame.find(line_mark);
    if (end == std::string_view::npos) continue;
    std::string_view path = frame.substr(0, end), line = frame.substr(end + line_mark.size());
    bool is_pytorch = path.find("-packages/torch/") != std::string_view::npos;
    if (is_pytorch && is_users) continue;
    is_users = !is_pytorch;
    std::string file = quote(path.substr(path.find_last_of("/\\") + 1));
    site = message(file.substr(1, file.size() - 2), ":",
                   line.substr(0, line.find_first_not_of("0123456789")));
  }
  return site;
}

FxNode read_node(const Json &json, int depth) {
  constexpr std::string_view prefix = "torch.ops.";
  FxNode node;
  node.target = json.at("target");
  if (node.target.starts_with(prefix)) node.target.erase(0, prefix.size());
  for (const Json &input : json.at("inputs"))
    node.arguments.emplace_back(input.at("name"), read_argument(input.at("arg"), depth));
  for (const Json &output : json.at("outputs"))
    append_names(read_argument(output, depth), node.outputs);
  if (const Json &name = optional_field(json, "name"); name.is_string())
    node.name = name;
  else if (!node.outputs.empty())
    node.name = node.outputs[0];
  if (const Json &trace = optional_field(json.at("metadata"), "stack_trace"); trace.is_string())
    node.site = user_site(trace.get_ref<const std::string &>());
  return node;
}

FxGraph read_fx_graph(const Json &json, int depth) {
  FxGraph graph;
  for (const Json &input : json.at("inputs")) graph.inputs.push_back(read_argument(input, depth));
  for (const Json &output : json.at("outputs"))
    graph.outputs.push_back(read_argument(output, depth));
  for (const Json &node : json.at("nodes")) graph.nodes.push_back(read_node(node, depth));
  for (const auto &[name, meta] : json.at("tensor_values").items())
    graph.tensors.emplace(name, read_tensor_meta(meta));
  for (auto [key, kind] : {std::pair{"sym_int_values", Kind::integer},
                           {"sym_bool_values", Kind::flag},
                           {"sym_float_values", Kind::real}})
    for (const auto &[name, value] : optional_field(json, key).items())
      graph.numbers.emplace(name, NumberMeta{kind, read_sym_int(value)});
  std::vector<std::string> used;
  append_names(Value::of_list(graph.outputs), used);
  for (const FxNode &node : graph.nodes)
    for (const auto &[name, argument] : node.arguments) append_names(argument, used);
  graph.used = {used.begin(), used.end()};
  return graph;
}

/// The indices and keys that lead to a leaf of nested tuples, lists and dicts.
using TreePath = std::vector<Json>;

void append_leaf_paths(const Json &spec, const TreePath &path, std::vector<TreePath> &leaves) {
  expect_nesting(static_cast<int>(path.size()));
  if (spec.at("type").is_null()) return leaves.push_back(path);
  const Json &children = spec.at("children_spec"), &context = spec.at("context");
  // A dict's context, and that of most classes with named fields, lists the keys.
  Json keys =
      context.is_string() ? Json::parse(context.get<std::string>(), nullptr, false) : Json();
  bool has_keys = keys.is_array() && keys.size() == children.size() &&
                  std::ranges::all_of(keys, &Json::is_primitive);
  for (size_t i = 0; i < children.size(); ++i)
    append_leaf_paths(children.at(i), joined(path, TreePath(1, has_keys ? keys[i] : Json(i))),
                      leaves);
}

std::vector<TreePath> leaf_paths(const Json &signature, const char *key) {
  std::vector<TreePath> leaves;
  if (const Json &text = optional_field(signature, key); text.is_string())
    append_leaf_paths(Json::parse(text.get<std::string>()).at(1), {}, leaves);
  return leaves;
}

/// "output" for a lone tensor, "output_1" in a tuple, and "logits" or "states_0" in a dict.
std::string output_name(const TreePath &path) {
  std::vector<std::string> parts;
  if (path.empty() || !path[0].is_string()) parts.emplace_back("output");
  for (const Json &step : path)
    parts.push_back(step.is_string() ? step.get<std::string>() : step.dump());
  return join(parts, "_");
}

/// The expressions by which guards may refer to the argument at `path` in (args, kwargs).
std::vector<std::string> guard_names(const TreePath &path, const Json &parameters) {
  auto subscript = [](const Json &step) {
    return step.is_string() ? message("['", step.get<std::string>(), "']")
                            : message("[", step.dump(), "]");
  };
  if (path.size() < 2) return {};
  bool is_positional = path[1].is_number_unsigned() && path[1].get<size_t>() < parameters.size();
  const Json &parameter = is_positional ? parameters.at(path[1].get<size_t>()) : path[1];
  std::string rest;
  for (size_t i = 2; i < path.size(); ++i) rest += subscript(path[i]);
  std::vector<std::string> names{message("L", subscript(parameter), rest)};
  // Guards index *args and **kwargs, whose entries the signature lists as "args_0" and by key.
  std::string name = parameter.is_string() ? parameter.get<std::string>() : "";
  if (size_t cut = name.rfind('_'); is_positional && cut != std::string::npos)
    names.push_back(message("L['", name.substr(0, cut), "'][", name.substr(cut + 1), "]", rest));
  if (!is_positional) names.push_back(message("L['kwargs']", subscript(parameter), rest));
  return names;
}

void read_input_specs(const Json &specs, const Json &signature, ExportedProgram &program) {
  std::vector<TreePath> paths = leaf_paths(signature, "in_spec");
  size_t count = 0;
  for (const Json &spec : specs) {
    auto [kind, member] = union_member(spec);
    if (kind == "parameter" || kind == "buffer" || kind == "tensor_constant") {
      program.weight_names[member.at("arg").at("name")] = member.at(kind + "_name");
    } else if (kind == "user_input" || kind == "constant_input") {
      Value value = read_argument(member.at(kind == "user_input" ? "arg" : "value"), 0);
      program.arguments.emplace(message("L['flat_args'][", count, "]"), value);
      if (count < paths.size())
        for (const std::string &name :
             guard_names(paths[count], optional_field(signature, "forward_arg_names")))
          program.arguments.emplace(name, value);
      ++count;
    }
  }
}

void read_output_specs(const Json &specs, const Json &signature, ExportedProgram &program) {
  using enum ExportedProgram::Output::Kind;
  std::vector<TreePath> paths = leaf_paths(signature, "out_spec");
  size_t count = 0;
  for (const Json &spec : specs) {
    auto [kind, member] = union_member(spec);
    if (kind == "user_output" || kind == "loss_output") {
      program.outputs.push_back(
          {result, output_name(count < paths.size() ? paths[count] : TreePath(1, Json(count)))});
      ++count;
    } else if (kind == "gradient_to_parameter" || kind == "gradient_to_user_input") {
      std::string name = member.at(kind.ends_with("input") ? "user_input_name" : "parameter_name");
      program.outputs.push_back({result, name + "_gradient"});
    } else if (kind == "buffer_mutation" || kind == "parameter_mutation") {
      program.outputs.push_back(
          {weight_update, member.at(kind.substr(0, kind.find('_')) + "_name")});
    } else if (kind == "user_input_mutation") {
      program.outputs.push_back({input_update, member.at("user_input_name")});
    } else {
      program.outputs.push_back({ignored, ""});
    }
  }
  if (program.outputs.size() != program.graph.outputs.size())
    fail("expected a signature of ", program.graph.outputs.size(), " outputs, got ",
         program.outputs.size());
}

ExportedProgram read_exported_program(const Json &json) {
  constexpr int schema_major = 8;
  if (int64_t major = read_integer(json.at("schema_version").at("major")); major != schema_major)
    fail("expected version ", schema_major, " of torch.export's schema, got ", major);
  const Json &module = json.at("graph_module");
  const Json &signature = module.at("module_call_graph").at(0).at("signature");
  ExportedProgram program;
  program.graph = read_fx_graph(module.at("graph"), 0);
  read_input_specs(module.at("signature").at("input_specs"), signature, program);
  read_output_specs(module.at("signature").at("output_specs"), signature, program);
  auto bound = [](const Json &value) {
    return value.is_number_integer() ? std::optional(value.get<int64_t>()) : std::nullopt;
  };
  for (const auto &[symbol, range] : json.at("range_constraints").items())
    program.ranges[symbol] = {bound(range.at("min_val")), bound(range.at("max_val"))};
  for (const Json &guard : optional_field(json, "guards_code")) program.guards.push_back(guard);
  return program;
}

} // namespace

FxGraph read_graph(std::string_view json) {
  return parsed_with(json, [](const Json &graph) { return read_fx_graph(graph, 0); });
}

ExportedProgram read_program(std::string_view json) {
  return parsed_with(json, read_exported_program);
}

std::map<std::string, Payload> read_payloads(std::string_view json) {
  return parsed_with(json, [](const Json &index) {
    std::map<std::string, Payload> payloads;
    for (const auto &[name, entry] : index.at("config").items()) {
      const Json &meta = entry.at("tensor_meta");
      payloads[name] = {entry.at("path_name"), entry.at("use_pickle"),
                        meta.is_null() ? std::nullopt : std::optional(read_tensor_meta(meta))};
    }
    return payloads;
  });
}

} // namespace sartor::torch
