// The text from which operators.cpp makes each `OperatorDef`.
#pragma once

#include <string>
#include <vector>

namespace sartor::tosa {

struct OperatorText {
  std::string name;
  /// "INPUTS -> OUTPUTS", each as name:type[axes]. "[+]" is any rank from 1, "!" marks a constant,
  /// and "..." a list.
  std::string ports;
  /// "NAMES: ROW, ROW...". A row's types imply its profile and extensions, but for "+any", which is
  /// either profile, and "+int16".
  std::string types;
  std::string attributes = {};
  /// Conditions with ";" between them. One with <axis> and the like stands for each spatial axis.
  std::string errors = {}, sizes = {}, limits = {};
  std::string extension = {};
};

/// In the order of `Code`.
std::vector<OperatorText> operator_texts();

} // namespace sartor::tosa
