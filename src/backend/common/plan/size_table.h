// Symbolic sizes in a plan, which the runtime evaluates.
#pragma once

#include "runtime/plan_generated.h"
#include "sartor/dim.h"

#include <map>
#include <tuple>

namespace sartor {
struct DimAtom;
}

namespace sartor::codegen {

/// Writes symbolic sizes into a plan as arithmetic steps, sharing common subexpressions.
class SizeTable {
public:
  explicit SizeTable(plan::PlanT &plan) : plan_(plan) {}

  /// The index of `size` among the plan's sizes. Adds it if it is new.
  int operator()(const Dim &size);
  std::vector<int> operator()(const Shape &sizes);
  /// The index of a symbol among the plan's symbols. Adds it if it is new.
  int symbol_number(const std::string &name);

private:
  int atom_number(const DimAtom &atom);
  /// The index of the `Size` {op, a, b} of runtime/plan.fbs. Adds it if it is new.
  int step(plan::SizeOp op, int64_t a, int64_t b = 0);

  plan::PlanT &plan_;
  std::map<std::tuple<plan::SizeOp, int64_t, int64_t>, int> numbers_;
  std::map<std::string, int> symbol_numbers_;
};

} // namespace sartor::codegen
