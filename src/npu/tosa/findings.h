// Collects the violations of one operator.
#pragma once

#include "npu/tosa/operators.h"
#include "sartor/targets.h"
#include "support/message.h"

namespace sartor::tosa {

/// Appends to `all`. The constructor's arguments must outlive this object.
class Findings {
public:
  Findings(const Module &module, const Operator &op, std::vector<Violation> &all)
      : module(module), op(op), def(def_of(op.code)), all_(all), first_(all.size()) {}

  const Value &input(size_t index) const { return module[op.inputs[index]]; }
  const Value &output(size_t index = 0) const { return module[op.outputs[index]]; }
  /// Whether no violation has been appended since construction.
  bool is_clean() const { return all_.size() == first_; }

  /// The arguments are those of `Violation`'s fields.
  void add(std::string kind, std::string rule, std::string limit, std::string actual,
           std::string advice = "") {
    all_.push_back({std::move(kind), op.source_loc, def.name, std::move(rule), std::move(limit),
                    std::move(actual), std::move(advice)});
  }

  /// `expect` and `expect_equal` check a rule that TOSA imposes on every target, and return whether
  /// the rule holds.
  bool expect(bool holds, std::string rule, const auto &actual) {
    if (!holds) add("invalid", std::move(rule), "", to_text(actual));
    return holds;
  }
  bool expect_equal(std::string rule, const auto &actual, const auto &expected) {
    std::string got = to_text(actual), wanted = to_text(expected);
    if (got != wanted) add("invalid", std::move(rule), wanted, got);
    return got == wanted;
  }

  const Module &module;
  const Operator &op;
  const OperatorDef &def;

private:
  std::vector<Violation> &all_;
  size_t first_;
};

/// Check the rules that a `Condition` cannot express. The operator must have the right number of
/// operands, of the right ranks.
void check_shapes(Findings &found);
void check_values(Findings &found);

} // namespace sartor::tosa
