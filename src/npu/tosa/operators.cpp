#include "npu/tosa/operators.h"

#include "npu/tosa/operator_table.h"
#include "support/message.h"

namespace sartor::tosa {
namespace {

using Words = std::vector<std::string>;

AttributeDef attribute_named(std::string_view name) {
  static const std::vector<AttributeDef> defs = {
      {"kernel", &Attributes::kernel},
      {"stride", &Attributes::stride},
      {"pad", &Attributes::pad},
      {"dilation", &Attributes::dilation},
      {"out_pad", &Attributes::out_pad},
      {"perms", &Attributes::perms},
      {"axis", &Attributes::axis},
      {"acc_type", &Attributes::acc_type},
      {"nan_mode", &Attributes::nan_mode},
      {"mode", &Attributes::mode},
      {"rounding_mode", &Attributes::rounding_mode},
      {"min_val", &Attributes::min_val},
      {"max_val", &Attributes::max_val},
      {"local_bound", &Attributes::local_bound},
      {"inverse", &Attributes::inverse},
      {"round", &Attributes::round},
      {"scale32", &Attributes::scale32},
      {"per_channel", &Attributes::per_channel},
      {"input_unsigned", &Attributes::input_unsigned},
      {"output_unsigned", &Attributes::output_unsigned},
      {"operator_name", &Attributes::operator_name},
      {"domain_name", &Attributes::domain_name},
      {"implementation_attrs", &Attributes::implementation_attrs},
      {"name", &Attributes::name},
  };
  return *std::ranges::find(defs, name, &AttributeDef::name);
}

/// How rules name one spatial axis, and its two ends.
struct AxisNames {
  std::string small, capital, before, after;
};

std::vector<AxisNames> spatial_axes(Code code) {
  std::vector<AxisNames> plane{{"y", "H", "top", "bottom"}, {"x", "W", "left", "right"}};
  return code == Code::conv3d ? joined<AxisNames>({{"d", "D", "d0", "d1"}}, plane) : plane;
}

std::string replaced(std::string text, std::string_view mark, const std::string &word) {
  for (size_t at = text.find(mark); at != std::string::npos; at = text.find(mark))
    text.replace(at, mark.size(), word);
  return text;
}

std::vector<OperatorRule> rules_in(const RuleTexts &texts, Code code) {
  std::vector<OperatorRule> rules;
  for (const auto &[conditions, advice] : texts)
    for (const std::string &pattern : split_text(conditions, ";"))
      for (const AxisNames &axis : spatial_axes(code)) {
        std::string rule =
            replaced(replaced(pattern, "<axis>", axis.small), "<AXIS>", axis.capital);
        rule = replaced(replaced(rule, "<before>", axis.before), "<after>", axis.after);
        rules.push_back({Condition(rule), advice});
        if (rule == pattern) break;
      }
  return rules;
}

std::vector<PortDef> ports_in(const std::string &text) {
  std::vector<PortDef> ports;
  for (std::string word : split_text(text, " ")) {
    PortDef &port = ports.emplace_back();
    port.is_list = word.ends_with("...");
    port.is_constant = word.ends_with('!');
    word.erase(word.find_last_not_of(".!]") + 1);
    Words parts = joined(split_text(word, "["), Words(1));
    Words naming = joined(split_text(parts[0], ":"), Words(1));
    port.name = naming[0];
    port.type = naming[1];
    port.min_rank = parts[1] == "+" ? 1 : 0;
    if (port.min_rank == 0) port.axes = split_text(parts[1], ",");
  }
  return ports;
}

TypeRow row_in(const std::string &text) {
  static const std::map<std::string, std::string> extensions = {
      {"i4", "int4"},   {"i48", "int16"},    {"+int16", "int16"},
      {"bf16", "bf16"}, {"e4m3", "fp8e4m3"}, {"e5m2", "fp8e5m2"}};
  TypeRow row;
  for (const std::string &word : split_text(text, " ")) {
    if (std::optional<DType> dtype = find_type(word)) row.types.push_back(*dtype);
    if (extensions.contains(word) && !contains(row.extensions, extensions.at(word)))
      row.extensions.push_back(extensions.at(word));
  }
  if (!text.ends_with("+any"))
    row.profile = std::ranges::any_of(row.types, is_float) ? "pro_fp" : "pro_int";
  return row;
}

OperatorDef parse_operator(const OperatorText &text, Code code) {
  OperatorDef def;
  def.code = code;
  def.name = text.name;
  def.extension = text.extension;
  def.bodies = text.extension == "controlflow" ? 2 : 0;
  size_t arrow = text.ports.find("->");
  def.inputs = ports_in(text.ports.substr(0, arrow));
  def.outputs = ports_in(text.ports.substr(arrow + 2));
  for (const std::string &name : split_text(text.attributes, " "))
    def.attributes.push_back(attribute_named(name));
  if (Words parts = split_text(text.types, ":"); !parts.empty()) {
    def.type_names = split_text(parts[0], " ");
    for (const std::string &row : split_text(parts[1], ",")) def.rows.push_back(row_in(row));
  }
  def.errors = rules_in({RuleText{text.errors}}, code);
  def.sizes = rules_in(text.sizes, code);
  def.limits = rules_in(text.limits, code);
  return def;
}

} // namespace

Words OperatorDef::element_names(std::string_view attribute) const {
  Words names;
  if (attribute == "perms") return names;
  for (const AxisNames &axis : spatial_axes(code))
    for (const std::string &end :
         attribute.ends_with("pad") ? Words{axis.before, axis.after} : Words{axis.small})
      names.push_back(message(attribute, "_", end));
  return names;
}

const std::vector<OperatorDef> &all_operators() {
  static const std::vector<OperatorDef> defs = [] {
    std::vector<OperatorDef> parsed;
    for (const OperatorText &text : operator_texts())
      parsed.push_back(parse_operator(text, static_cast<Code>(parsed.size() + 1)));
    return parsed;
  }();
  return defs;
}

const OperatorDef &def_of(Code code) { return all_operators()[static_cast<size_t>(code) - 1]; }

const OperatorDef *find_operator(std::string_view name) {
  auto def = std::ranges::find(all_operators(), name, &OperatorDef::name);
  return def == all_operators().end() ? nullptr : &*def;
}

std::optional<DType> find_type(std::string_view name) {
  static const std::map<std::string_view, DType> types = {
      {"bool", DType::boolean},       {"i4", DType::int4},         {"i8", DType::int8},
      {"i16", DType::int16},          {"i32", DType::int32},       {"i48", DType::int48},
      {"f16", DType::float16},        {"bf16", DType::bfloat16},   {"f32", DType::float32},
      {"e4m3", DType::float8_e4m3fn}, {"e5m2", DType::float8_e5m2}};
  auto entry = types.find(name);
  return entry == types.end() ? std::nullopt : std::optional(entry->second);
}

std::vector<std::string_view> names_of(NanMode) { return {"PROPAGATE", "IGNORE"}; }
std::vector<std::string_view> names_of(ResizeMode) { return {"NEAREST_NEIGHBOR", "BILINEAR"}; }
std::vector<std::string_view> names_of(Rounding) {
  return {"SINGLE_ROUND", "INEXACT_ROUND", "DOUBLE_ROUND"};
}

} // namespace sartor::tosa
