// The subset of TOSA that an accelerator accepts. npu/partition/target_file.cpp reads it from TOML.
#pragma once

#include "npu/tosa/operators.h"

#include <set>

namespace sartor::tosa {

struct TargetRule {
  /// If empty, the rule covers every operator that has the facts that the rule names.
  std::vector<Code> operators;
  /// `require` applies only if all of these conditions hold.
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
  /// The target's profiles and extensions.
  std::set<std::string> features;
  /// By the names of `level_limits`.
  Facts limits;
  /// The operators that the target does not have.
  std::set<Code> lacking = {};
  std::vector<TargetRule> rules = {};
  /// The types that a module's inputs and outputs may have; empty for any.
  std::vector<DType> port_types = {};
  /// Whether int64 is treated as int48, as for SPIR-V, which has no 48-bit integers.
  bool int64_is_int48 = false;
  /// The user's bound on the magnitude of integer inputs; see `TargetOptions`.
  int64_t integer_bound = 0;
};

} // namespace sartor::tosa
