// TOSA's operators as a table of text, which operators.cpp parses into `OperatorDef`s.
#pragma once

#include <string>
#include <vector>

namespace sartor::tosa {

/// Conditions (see condition.h) separated by ";". A condition with a placeholder is repeated for
/// each spatial axis: for the height, <axis> is "y", <AXIS> is "H", <before> is "top" and <after>
/// is "bottom".
struct RuleText {
  std::string conditions;
  /// What the user can do where one of the conditions fails.
  std::string advice = {};
};
using RuleTexts = std::vector<RuleText>;

struct OperatorText {
  std::string name;
  /// "INPUTS -> OUTPUTS", each as name:type[axes]. "[+]" is any rank from 1, "!" marks a constant,
  /// and "..." a list.
  std::string ports;
  /// "NAMES: ROW, ROW...", where each row is a supported type combination. A row's types imply its
  /// profile and extensions, except for the markers "+any" (either profile) and "+int16".
  std::string types;
  /// Names of `Attributes` members, separated by spaces.
  std::string attributes = {};
  /// As `RuleText::conditions`. A failure makes the operator invalid, and has no advice.
  std::string errors = {};
  /// For these and `extension`, see `OperatorDef`.
  RuleTexts sizes = {}, limits = {};
  std::string extension = {};
};

/// In the order of `Code`.
std::vector<OperatorText> operator_texts();

} // namespace sartor::tosa
