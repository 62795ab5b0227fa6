#include "support/shape/requirement.h"

#include "support/message.h"
#include "support/shape/polynomial.h"

#include <algorithm>
#include <array>

namespace sartor {
namespace {

constexpr std::array<std::string_view, 4> relation_names{"equal", "at_most", "broadcastable",
                                                         "equal_or_one"};

} // namespace

std::string relation_name(Relation relation) {
  return std::string(relation_names.at(static_cast<size_t>(relation)));
}

Relation parse_relation(std::string_view name) {
  auto found = std::ranges::find(relation_names, name);
  if (found == relation_names.end())
    fail("the relation must be one of ", join(relation_names), ", got ", quote(name));
  return static_cast<Relation>(found - relation_names.begin());
}

bool holds(Relation relation, int64_t a, int64_t b) {
  switch (relation) {
  case Relation::equal: return a == b;
  case Relation::at_most: return a <= b;
  case Relation::broadcastable: return a == b || a == 1 || b == 1;
  case Relation::equal_or_one: return a == b || a == 1;
  }
  return false;
}

std::string fill_rule(std::string_view rule, const std::string &a, const std::string &b) {
  std::string text;
  for (const std::string *value : {&a, &b}) {
    size_t gap = rule.find("{}");
    if (gap == std::string_view::npos) break;
    text.append(rule.substr(0, gap)).append(*value);
    rule.remove_prefix(gap + 2);
  }
  return text.append(rule);
}

std::optional<bool> Requirement::decide() const {
  if (a.is_constant() && b.is_constant()) return holds(relation, a.value(), b.value());
  if (a == b) return true;
  switch (relation) {
  case Relation::equal:
    if ((a - b).is_constant()) return false;
    break;
  case Relation::at_most:
    if (provably_at_most(a, b)) return true;
    if (provably_at_most(b + 1, a)) return false;
    break;
  case Relation::broadcastable:
    if (a == 1 || b == 1) return true;
    break;
  case Relation::equal_or_one:
    if (a == 1) return true;
    break;
  }
  return std::nullopt;
}

} // namespace sartor
