// What an accelerator accepts of TOSA. src/npu/partition reads these from TOML.
#pragma once

#include "npu/tosa/operators.h"

#include <set>

namespace sartor::tosa {

struct TargetRule {
  /// Empty for all those that have the facts.
  std::vector<Code> operators;
  /// `require` counts only where all these hold.
  std::vector<Condition> when;
  Condition require;
  std::string advice;
};

/// The limits of the level "8k" or "none", by names such as "MAX_RANK".
Facts level_limits(std::string_view level);

std::vector<std::string> all_profiles();
std::vector<std::string> all_extensions();

struct Target {
  /// All of TOSA, at the level "none".
  static Target unlimited();

  bool has(const std::string &feature) const { return features.contains(feature); }
  bool has(Code code) const { return !lacking.contains(code); }
  int64_t max_rank() const { return limits.at("MAX_RANK"); }

  std::string name;
  /// Its profiles and extensions.
  std::set<std::string> features;
  Facts limits;
  std::set<Code> lacking = {};
  std::vector<TargetRule> rules = {};
  /// The types that a module's inputs and outputs may have; empty for any.
  std::vector<DType> port_types = {};
  /// As in SPIR-V, which has no 48-bit integers.
  bool int64_is_int48 = false;
  /// The user's promise; see `TargetOptions`.
  int64_t integer_bound = 0;
};

} // namespace sartor::tosa
