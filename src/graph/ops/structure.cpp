#include "graph/rules.h"

namespace sartor::ops {

void Function::infer() const { expect_types("the function's arguments", body.arguments(), {}); }

void Yield::infer() const {}

TensorType Input::infer() const {
  for (const Dim &size : shape)
    if (size.is_constant() ? size.value() < 0 : size.symbol().empty())
      fail("each axis of an input must be a size or a symbol, got ", shape);
  return {dtype, shape};
}

void Output::infer() const {
  if (name.empty()) fail("an output needs a name, got an empty one");
}

TensorType Constant::infer() const { return type_of(value); }

TensorType Sizes::infer() const { return {DType::int64, {values.size()}}; }

TensorType Iota::infer() const {
  require_size(count);
  return {DType::int64, {count}};
}

void Check::infer() const {
  if (relation < 0 || relation > static_cast<int64_t>(Relation::equal_or_one))
    fail("the relation must be from 0 to 3, got ", relation);
  Requirement requirement{static_cast<Relation>(relation), a, b, rule};
  if (requirement.decide() == false) fail(requirement);
}

TensorType Stitched::infer() const {
  expect_types("the body's arguments", body.arguments(), inputs);
  if (body.results().size() != 1) fail("the body must give 1 result, got ", body.results().size());
  return body.results()[0].type();
}

} // namespace sartor::ops
