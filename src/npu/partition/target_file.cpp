#include "npu/partition/target_file.h"

#include "npu/partition/built_in.h"
#include "npu/tosa/facts.h"
#include "support/io/file_kind.h"
#include "support/io/input_file.h"
#include "support/message.h"

#include <sstream>

// Header-only, so that there is no run-time dependency on the TOML library.
#define TOML_HEADER_ONLY 1
#define TOML_ENABLE_FORMATTERS 0
#include <toml++/toml.h>

namespace sartor {
namespace {

using tosa::Code;
using tosa::Condition;
using tosa::Target;
using Words = std::vector<std::string>;

/// Accepts TOSA's names, such as "PRO-INT" and "EXT-INT16", as well as Sartor's.
std::string feature_name(std::string name) {
  for (char &c : name)
    c = c == '-' ? '_' : static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  return name.starts_with("ext_") ? name.substr(4) : name;
}

void set_features(Target &target, const Words &names, std::string_view kind, const Words &choices) {
  std::erase_if(target.features, [&](const std::string &name) { return contains(choices, name); });
  for (const std::string &name : names) {
    if (!contains(choices, feature_name(name)))
      fail("expected ", kind, " among ", choices, ", got ", quote(name));
    target.features.insert(feature_name(name));
  }
}

void set_profiles(Target &target, const Words &names) {
  if (names.empty()) fail("expected at least one profile, got none");
  set_features(target, names, "a profile", tosa::all_profiles());
}

void set_extensions(Target &target, const Words &names) {
  set_features(target, names, "an extension", tosa::all_extensions());
}

[[noreturn]] void refuse(const toml::node &node, std::string_view expected) {
  std::ostringstream type;
  type << node.type();
  fail("expected ", expected, ", got a value of the type ", type.str());
}

std::string text_in(const toml::node &node) {
  if (!node.is_string()) refuse(node, "text");
  return node.as_string()->get();
}

Words words_in(const toml::node &node) {
  if (node.is_string()) return {text_in(node)};
  if (!node.is_array()) refuse(node, "a list of texts");
  Words words;
  for (const toml::node &item : *node.as_array()) words.push_back(text_in(item));
  return words;
}

std::vector<Code> operators_in(const toml::node &node) {
  std::vector<Code> codes;
  for (const std::string &name : words_in(node)) {
    const tosa::OperatorDef *def = tosa::find_operator(name);
    if (!def) fail("expected an operator of TOSA 1.0, such as \"CONV2D\", got ", quote(name));
    codes.push_back(def->code);
  }
  return codes;
}

using Reader = std::function<void(const toml::node &)>;

/// Calls the readers of the keys that are there, in the readers' order, and refuses any other key.
void read_table(const toml::node &node,
                const std::vector<std::pair<std::string, Reader>> &readers) {
  if (!node.is_table()) refuse(node, "a table");
  Words keys;
  for (const auto &[key, reader] : readers) keys.push_back(key);
  for (const auto &[key, value] : *node.as_table())
    if (!contains(keys, key.str()))
      fail("line ", key.source().begin.line, ": expected a key among ", keys, ", got ",
           quote(key.str()));
  for (const auto &[key, reader] : readers)
    if (const toml::node *value = node.as_table()->get(key))
      in_context(key == "rule" || key == "limits"
                     ? key
                     : message("line ", value->source().begin.line, ": ", key),
                 [&] { reader(*value); });
}

void read_limits(Target &target, const toml::node &table) {
  std::vector<std::pair<std::string, Reader>> readers;
  for (const auto &[name, most] : tosa::level_limits("none"))
    readers.emplace_back(name, [&target, name, most](const toml::node &node) {
      if (!node.is_integer()) refuse(node, "a whole number");
      int64_t value = node.as_integer()->get();
      if (value < 1 || value > most) fail("expected a number from 1 to ", most, ", got ", value);
      target.limits[name] = value;
    });
  read_table(table, readers);
}

/// A mistyped name would otherwise leave a rule without effect.
void expect_facts(const tosa::TargetRule &rule, const Target &target) {
  Words used = rule.require.names();
  for (const Condition &condition : rule.when) used = joined(used, condition.names());
  std::erase_if(used, [&](const std::string &name) { return target.limits.contains(name); });
  bool applies = false;
  for (const tosa::OperatorDef &def : tosa::all_operators()) {
    Words facts = tosa::fact_names(def);
    auto unknown =
        std::ranges::find_if(used, [&](const std::string &name) { return !contains(facts, name); });
    applies = applies || unknown == used.end();
    if (unknown != used.end() && contains(rule.operators, def.code))
      fail("expected a number that ", def.name, " has, one of ", facts, ", got ", quote(*unknown));
  }
  if (!applies) fail("expected numbers that some operator has, got ", used);
}

void read_rule(Target &target, const toml::node &table) {
  std::vector<Code> operators;
  std::vector<Condition> when;
  std::string advice;
  size_t earlier = target.rules.size();
  read_table(table,
             {{"operators",
               [&](const toml::node &node) {
                 operators = operators_in(node);
                 if (operators.empty()) fail("expected at least one operator, got none");
               }},
              {"when",
               [&](const toml::node &node) {
                 for (const std::string &text : words_in(node)) when.emplace_back(text);
               }},
              {"advice", [&](const toml::node &node) { advice = text_in(node); }},
              {"require", [&](const toml::node &node) {
                 for (const std::string &text : words_in(node))
                   expect_facts(target.rules.emplace_back(operators, when, Condition(text), advice),
                                target);
               }}});
  if (target.rules.size() == earlier)
    fail("line ", table.source().begin.line, ": expected something to `require`, got nothing");
}

Target parse_target(std::string_view text, const std::string &name);

Target built_in(const std::string &name) {
  Words names;
  for (const auto &[own, text] : built_in_targets) {
    if (own == name) return parse_target(text, name);
    names.emplace_back(own);
  }
  fail("expected a target among ", names, " or a .toml file, got ", quote(name));
}

void keep_operators(Target &target, const std::vector<Code> &codes) {
  target.lacking.clear();
  for (const tosa::OperatorDef &def : tosa::all_operators())
    if (!contains(codes, def.code)) target.lacking.insert(def.code);
}

/// An empty file, as a failed copy leaves, would otherwise describe a target with every operator.
void expect_description(const toml::table &table) {
  for (const auto &[key, value] : table) {
    bool is_empty = (value.is_table() && value.as_table()->empty()) ||
                    (value.is_array() && value.as_array()->empty() && key.str() != "operators");
    if (key.str() != "name" && !is_empty) return;
  }
  fail("expected a target that says what it accepts, with a key such as `base`, `profiles` or "
       "`operators`, got a file with no such setting");
}

Target parse_target(std::string_view text, const std::string &name) {
  toml::table table;
  try {
    table = toml::parse(without_byte_order_mark(text));
  } catch (const toml::parse_error &error) {
    fail("line ", error.source().begin.line, ": expected TOML: ", error.description());
  }
  Target target{name, {"pro_int", "pro_fp"}, tosa::level_limits("8k")};
  using Node = const toml::node &;
  auto read_rules = [&](Node node) {
    if (!node.is_array()) refuse(node, "tables, each under [[rule]]");
    for (Node rule : *node.as_array()) read_rule(target, rule);
  };
  auto read_port_types = [&](Node node) {
    target.port_types.clear();
    for (const std::string &type : words_in(node)) target.port_types.push_back(parse_dtype(type));
    if (target.port_types.empty()) fail("expected at least one element type, got none");
  };
  read_table(table,
             {{"base", [&](Node node) { (target = built_in(text_in(node))).name = name; }},
              {"name", [&](Node node) { target.name = text_in(node); }},
              {"profiles", [&](Node node) { set_profiles(target, words_in(node)); }},
              {"extensions", [&](Node node) { set_extensions(target, words_in(node)); }},
              {"level",
               [&](Node node) { target.limits = tosa::level_limits(feature_name(text_in(node))); }},
              {"limits", [&](Node node) { read_limits(target, node); }},
              {"operators", [&](Node node) { keep_operators(target, operators_in(node)); }},
              {"without",
               [&](Node node) {
                 for (Code code : operators_in(node)) target.lacking.insert(code);
               }},
              {"port_types", read_port_types},
              {"int64_is_int48",
               [&](Node node) {
                 if (!node.is_boolean()) refuse(node, "true or false");
                 target.int64_is_int48 = node.as_boolean()->get();
               }},
              {"rule", read_rules}});
  expect_description(table);
  return target;
}

Target read_target(const std::filesystem::path &path) {
  SharedBytes file = InputFile(path).read_all();
  if (file_kind(file.view) == FileKind::lfs_pointer ||
      file.view.find('\0') != std::string_view::npos)
    fail("expected a target in TOML, got ", describe_file(file.view));
  return parse_target(file.view, path.stem());
}

} // namespace

Target find_target(const TargetOptions &options) {
  std::filesystem::path path = options.name;
  Target target = feature_name(path.extension()) == ".toml"
                      ? in_context(options.name, [&] { return read_target(path); })
                      : built_in(options.name.empty() ? "tosa" : options.name);
  if (!options.profiles.empty()) set_profiles(target, options.profiles);
  if (!options.profiles.empty() || !options.extensions.empty())
    set_extensions(target, options.extensions);
  if (!options.level.empty()) target.limits = tosa::level_limits(feature_name(options.level));
  if (options.integer_bound < 0 || options.integer_bound > INT32_MAX)
    fail("integer_bound must be from 0 to ", INT32_MAX, ", got ", options.integer_bound);
  target.integer_bound = options.integer_bound;
  return target;
}

} // namespace sartor
