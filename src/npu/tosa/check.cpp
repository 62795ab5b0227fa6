#include "npu/tosa/check.h"

#include "npu/tosa/facts.h"
#include "npu/tosa/findings.h"

namespace sartor {

std::string Violation::str() const {
  std::string text = message(node, node.empty() ? "" : ": ", op, op.empty() ? "" : ": ", rule);
  if (!limit.empty() && !rule.ends_with(" " + limit)) text += message(" (", limit, ")");
  return message(text, ", got ", actual, advice.empty() ? "" : "; ", advice);
}

namespace tosa {
namespace {

constexpr size_t max_listed = 40;

struct Use {
  const PortDef &port;
  const Value &value;
};

std::vector<Use> uses_in(const Findings &f) {
  std::vector<Use> uses;
  uses.reserve(f.op.inputs.size() + f.op.outputs.size());
  for (size_t i = 0; i < f.op.inputs.size(); ++i) uses.push_back({f.def.input(i), f.input(i)});
  for (size_t i = 0; i < f.op.outputs.size(); ++i) uses.push_back({f.def.output(i), f.output(i)});
  return uses;
}

bool has_counts(Findings &f) {
  auto expect_count = [&](std::string_view what, const std::vector<PortDef> &ports, size_t count) {
    bool has_list = !ports.empty() && ports.back().is_list;
    size_t least = ports.size() - (has_list && f.op.code != Code::concat ? 1 : 0);
    f.expect(has_list ? count >= least : count == least,
             message("the number of ", what, has_list ? " >= " : " == ", least), count);
  };
  expect_count("inputs", f.def.inputs, f.op.inputs.size());
  expect_count("outputs", f.def.outputs, f.op.outputs.size());
  f.expect_equal("the number of bodies", f.op.bodies.size(), f.def.bodies);
  return f.is_clean();
}

/// Whether the operator has the form that `facts_of` and the other rules rely on.
bool has_form(Findings &f) {
  for (const auto &[port, value] : uses_in(f)) {
    bool wants_shape = port.type == "shape";
    if (!f.expect(wants_shape == value.is_shape,
                  port.name + (wants_shape ? " is a shape" : " is a tensor"),
                  value.is_shape ? "a shape" : value.type().str()))
      continue;
    int64_t length = wants_shape ? value.shape[0] : value.rank();
    std::string measure = message(wants_shape ? "length(" : "rank(", port.name, ")");
    if (!port.axes.empty())
      f.expect_equal(message(measure, " == ", port.axes.size()), length, port.axes.size());
    f.expect(length >= port.min_rank, message(measure, " >= ", port.min_rank), length);
  }
  for_each_attribute(f.op, [&]<typename T>(std::string_view name, const T &value) {
    if constexpr (std::is_same_v<T, Ints>) {
      if (size_t length = f.def.element_names(name).size())
        f.expect_equal(message("length(", name, ") == ", length), value.size(), length);
    } else if constexpr (std::is_enum_v<T> && !std::is_same_v<T, DType>) {
      auto number = static_cast<size_t>(value);
      f.expect(number >= 1 && number <= names_of(value).size(),
               message(name, " is one of ", names_of(value)), number);
    }
  });
  return f.is_clean();
}

void check_axes(Findings &f, const Facts &facts) {
  for (const auto &[port, value] : uses_in(f)) {
    if (value.is_shape) continue;
    if (!value.shape.empty())
      f.expect(std::ranges::min(value.shape) >= 1, message("each size of ", port.name, " >= 1"),
               value.shape);
    for (size_t i = 0; i < port.axes.size(); ++i)
      f.expect_equal(message("axis ", i, " of ", port.name, " == ", port.axes[i]), value.shape[i],
                     port.axes[i] == "1" ? 1 : facts.at(port.axes[i]));
  }
}

bool check_all(Findings &f, const std::string &kind, const std::vector<OperatorRule> &rules,
               const Facts &facts) {
  bool hold = true;
  for (const auto &[condition, advice] : rules)
    if (!condition.holds(facts)) {
      f.add(kind, condition.text(), condition.limit(facts), condition.actual(facts), advice);
      hold = false;
    }
  return hold;
}

class Checker {
public:
  Checker(const Module &module, const Target &target, std::string_view float_advice)
      : module_(module), target_(target), float_advice_(float_advice) {}

  std::vector<Violation> run() {
    for (const auto &[name, variable] : module_.variables)
      check_alone(Code::variable, variable, message("variable ", quote(name)));
    check_body(module_.main, 0);
    check_ports("input", module_.main.inputs, module_.input_names);
    check_ports("output", module_.main.outputs, module_.output_names);
    std::set<std::string> seen;
    std::erase_if(violations_, [&](const Violation &v) { return !seen.insert(v.str()).second; });
    return std::move(violations_);
  }

private:
  void check_body(const Body &body, int64_t depth) {
    for (const Operator &op : body.operators) {
      Findings found(module_, op, violations_);
      check_operator(found, depth);
      if (!target_.has(op.code))
        found.add("unsupported", message("an operator that ", target_.name, " has"), "",
                  found.def.name);
      for (const ValueIds &ids : {op.inputs, op.outputs}) used_.insert(ids.begin(), ids.end());
      for (const Body &inner : op.bodies) check_body(inner, depth + 1);
    }
  }

  /// Checks a value that is not covered by the check of any operator.
  void check_alone(Code code, const Value &value, const std::string &source_loc) {
    Module module;
    Operator op{code, {}, {module.add(value)}, {}, source_loc};
    Findings found(module, op, violations_);
    if (!has_form(found)) return;
    check_axes(found, {});
    check_types(found);
    check_sizes(found);
  }

  void check_ports(std::string_view kind, const ValueIds &ids,
                   const std::vector<std::string> &names) {
    for (size_t i = 0; i < ids.size(); ++i) {
      const Value &value = module_[ids[i]];
      std::string source_loc = message(kind, " ", quote(names[i]));
      if (!used_.contains(ids[i]) && !value.is_shape)
        check_alone(Code::constant, value, source_loc);
      if (!target_.port_types.empty() && !contains(target_.port_types, value.dtype))
        violations_.push_back({"type", source_loc, "",
                               message("a type that ", target_.name, " takes and gives"),
                               join(target_.port_types), to_text(value.dtype)});
    }
  }

  void check_operator(Findings &f, int64_t depth) const {
    if (!has_counts(f)) return;
    bool is_formed = has_form(f);
    check_types(f);
    check_sizes(f);
    if (f.def.bodies > 0)
      check_limit(f, "the nesting depth", depth + 1, "MAX_NESTING",
                  "unroll or merge the outer loops and branches");
    for (auto [ports, count] :
         {std::pair{&f.def.inputs, f.op.inputs.size()}, {&f.def.outputs, f.op.outputs.size()}})
      if (!ports->empty() && ports->back().is_list)
        check_limit(f, message("length(", ports->back().name, ")"),
                    static_cast<int64_t>(count + 1 - ports->size()), "MAX_TENSOR_LIST_SIZE",
                    "pass fewer tensors, by joining some of them first");
    if (!is_formed) return;
    Facts facts = facts_of(f.module, f.op);
    facts.insert(target_.limits.begin(), target_.limits.end());
    check_axes(f, facts);
    if (check_all(f, "invalid", f.def.errors, facts)) check_all(f, "invalid", f.def.sizes, facts);
    check_shapes(f);
    check_values(f);
    check_all(f, "limit", f.def.limits, facts);
    for (const TargetRule &rule : target_.rules) check_rule(f, rule, facts);
  }

  static void check_rule(Findings &f, const TargetRule &rule, const Facts &facts) {
    auto is_known = [&](const std::string &name) { return facts.contains(name); };
    auto holds = [&](const Condition &condition) { return condition.holds(facts); };
    bool applies = rule.operators.empty() ? std::ranges::all_of(rule.require.names(), is_known)
                                          : contains(rule.operators, f.op.code);
    if (applies && std::ranges::all_of(rule.when, holds) && !holds(rule.require))
      f.add("limit", rule.require.text(), rule.require.limit(facts), rule.require.actual(facts),
            rule.advice);
  }

  void check_limit(Findings &f, const std::string &what, int64_t actual, const std::string &name,
                   const std::string &advice) const {
    if (int64_t limit = target_.limits.at(name); actual > limit)
      f.add("limit", message(what, " <= ", name), to_text(limit), to_text(actual), advice);
  }

  void check_sizes(Findings &f) const {
    uint64_t bound = uint64_t{1} << target_.limits.at("MAX_LOG2_SIZE");
    for (const auto &[port, value] : uses_in(f)) {
      if (value.is_shape) continue;
      check_limit(f, message("rank(", port.name, ")"), value.rank(), "MAX_RANK",
                  "merge neighbouring axes with a reshape");
      if (value.bytes() >= bound)
        f.add("limit", message("bytes(", port.name, ") < 2^MAX_LOG2_SIZE"), to_text(bound),
              to_text(value.bytes()) + (value.bytes() > INT64_MAX ? " or more" : ""),
              "use a smaller batch or size with --dim, or split the tensor");
    }
  }

  DType as_seen(DType dtype) const {
    return dtype == DType::int64 && target_.int64_is_int48 ? DType::int48 : dtype;
  }

  void check_feature(Findings &f, const std::string &feature, const std::string &what) const {
    if (feature.empty() || target_.has(feature)) return;
    std::vector<std::string> others;
    bool is_profile = contains(all_profiles(), feature);
    for (const std::string &own : target_.features)
      if (contains(all_profiles(), own) == is_profile) others.push_back(own);
    f.add(what.empty() ? "unsupported" : "type",
          message(what.empty() ? "it" : what, " needs the ", is_profile ? "profile " : "extension ",
                  feature),
          "", others.empty() ? "none" : "only " + join(others),
          feature == "pro_fp" ? std::string(float_advice_) : "");
  }

  /// The type for each of the operator's type names.
  std::vector<DType> bound_types(Findings &f) const {
    std::map<std::string, Use> firsts;
    for (const Use &use : uses_in(f)) {
      if (use.port.type.empty() || use.value.is_shape || use.port.type == "shape") continue;
      const Use &first = firsts.emplace(use.port.type, use).first->second;
      std::optional<DType> fixed = find_type(use.port.type);
      f.expect_equal(message("type(", use.port.name,
                             ") == ", fixed ? to_text(*fixed) : "type(" + first.port.name + ")"),
                     as_seen(use.value.dtype), fixed.value_or(as_seen(first.value.dtype)));
    }
    std::vector<DType> types;
    for (const std::string &name : f.def.type_names)
      if (name == "acc" || firsts.contains(name))
        types.push_back(name == "acc" ? f.op.attributes.acc_type : firsts.at(name).value.dtype);
    return types;
  }

  void report_types(Findings &f, const std::vector<DType> &types) const {
    // If some rows have this input type, list only those.
    bool is_input_known = std::ranges::any_of(
        f.def.rows, [&](const TypeRow &row) { return row.types[0] == as_seen(types[0]); });
    std::vector<std::string> choices;
    for (const TypeRow &row : f.def.rows)
      if (std::string text = is_input_known ? join(row.types, " ") : to_text(row.types[0]);
          (!is_input_known || row.types[0] == as_seen(types[0])) && !contains(choices, text))
        choices.push_back(text);
    std::string advice = contains(types, DType::float64) ? "compute in float32" : "";
    if (contains(types, DType::int64))
      advice = target_.int64_is_int48
                   ? "64-bit integers may only stand for 48-bit ones; cast to int32"
                   : "cast to int32";
    f.add("invalid", message("the types of ", join(f.def.type_names, " "), " are listed"),
          join(choices), join(types, " "), advice);
  }

  void check_types(Findings &f) const {
    check_feature(f, f.def.extension, "");
    for (const auto &[port, value] : uses_in(f))
      if (port.is_constant && !value.data) check_feature(f, "dynamic", "a computed " + port.name);
    if (Rounding mode = f.op.attributes.rounding_mode;
        mode == Rounding::twice || mode == Rounding::inexact)
      check_feature(f, mode == Rounding::twice ? "doubleround" : "inexactround",
                    std::string(names_of(mode)[static_cast<size_t>(mode) - 1]));
    std::vector<DType> types = bound_types(f);
    if (f.def.rows.empty() || types.size() != f.def.type_names.size()) return;
    auto row = std::ranges::find_if(f.def.rows, [&](const TypeRow &listed) {
      return std::ranges::equal(listed.types, types, {}, {},
                                [&](DType dtype) { return as_seen(dtype); });
    });
    if (row == f.def.rows.end()) return report_types(f, types);
    for (const std::string &feature : joined(std::vector{row->profile}, row->extensions))
      check_feature(f, feature, join(types, " "));
  }

  const Module &module_;
  const Target &target_;
  std::string_view float_advice_;
  std::vector<Violation> violations_;
  std::set<ValueId> used_;
};

} // namespace

std::vector<Violation> check_module(const Module &module, const Target &target,
                                    std::string_view float_advice) {
  return Checker(module, target, float_advice).run();
}

void expect_valid(const Module &module) {
  expect_none(check_module(module, Target::unlimited()), "expected valid TOSA");
}

void expect_none(const std::vector<Violation> &violations, std::string_view what) {
  if (violations.empty()) return;
  size_t count = violations.size();
  fail(what, ", got ", count, count == 1 ? " violation:\n  " : " violations:\n  ",
       join(std::span(violations).first(std::min(count, max_listed)), "\n  "),
       count > max_listed ? "\n  and more, which `check` lists" : "");
}

} // namespace tosa
} // namespace sartor
