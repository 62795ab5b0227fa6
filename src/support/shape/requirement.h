// A condition that an op places on its operands' sizes. The compiler proves it, or else emits a
// run-time check.
#pragma once

#include "sartor/dim.h"

#include <optional>

namespace sartor {

/// A condition on two sizes `a` and `b`: a == b; a <= b; they are equal or either is 1; they are
/// equal or `a` is 1. The numbers are part of the plan format.
enum class Relation : uint8_t { equal = 0, at_most = 1, broadcastable = 2, equal_or_one = 3 };

/// The relation's name in a graph, which is that of its enumerator.
std::string relation_name(Relation relation);
/// Throws on an unknown name.
Relation parse_relation(std::string_view name);

bool holds(Relation relation, int64_t a, int64_t b);

/// Puts `a` and `b` in place of the first two "{}" of `rule`.
std::string fill_rule(std::string_view rule, const std::string &a, const std::string &b);

struct Requirement {
  Relation relation;
  Dim a;
  Dim b;
  /// The error message, with a "{}" for each size. For example "input channels ({}) must equal
  /// weight channels ({})".
  std::string rule;

  /// Whether the relation holds for every value of the symbols, or for none. Empty if neither can
  /// be proved.
  std::optional<bool> decide() const;
  std::string str() const { return fill_rule(rule, a.str(), b.str()); }
};

} // namespace sartor
