#include "graph/rules.h"

#include "support/shape/polynomial.h"

namespace sartor::ops {

TensorType Sizes::infer() const { return {DType::int64, {values.size()}}; }

TensorType Iota::infer() const {
  require_size(count);
  return {DType::int64, {count}};
}

void Bind::infer() const {
  if (values.dtype() != DType::int64 || element_count(values.shape()) != symbols.size())
    fail("expected ", symbols.size(), " int64 values, got ", values.type());
  for (const Dim &symbol : symbols)
    if (!is_data_symbol(symbol.symbol())) fail("expected symbols to bind, got ", symbols);
}

void Check::infer() const {
  Requirement requirement{parse_relation(relation), a, b, rule};
  if (requirement.decide() == false) fail(requirement);
}

void Failure::infer() const {}

} // namespace sartor::ops
