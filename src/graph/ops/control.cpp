#include "graph/rules.h"

namespace sartor::ops {
namespace {

void expect_flag(std::string_view what, const std::vector<Tensor> &values) {
  std::vector<TensorType> types = types_of(values);
  if (types.size() != 1 || !types[0].is_tensor() || types[0].dtype != DType::boolean ||
      (to_static(types[0].shape) && element_count(types[0].shape) != 1))
    fail(what, " must give one bool, got ", types);
}

} // namespace

std::vector<TensorType> Cond::infer() const {
  expect_flag("the predicate", {predicate});
  require_equal(element_count(predicate.type().shape), 1,
                "the predicate's elements ({}) must number {}");
  expect_types("a branch's arguments", joined(when_true.arguments(), when_false.arguments()), {});
  size_t used = 0;
  return common_results(when_true, when_false, [&](const Dim &size) {
    if (used == symbols.size()) fail("expected a symbol for the size ", size, ", got none");
    return symbols[used++];
  });
}

std::vector<TensorType> WhileLoop::infer() const {
  expect_types("the condition's arguments", condition.arguments(), body.arguments());
  expect_flag("the condition", condition.results());
  if (element_count(condition.results()[0].type().shape) != 1)
    fail("the condition must give one bool, got ", types_of(condition.results()));
  std::vector<TensorType> types = types_of(body.arguments());
  for (const auto &[what, values] :
       {std::pair{"the initial values", initial}, {"the body's results", body.results()}}) {
    auto refuse = [&] { fail(what, " must be ", types, ", got ", types_of(values)); };
    auto resize = [&](const Dim &size) {
      if (!contains(symbols, size)) refuse();
      return size;
    };
    if (values.size() != types.size()) refuse();
    for (size_t i = 0; i < types.size(); ++i)
      if (common_type(types[i], values[i].type(), {}, resize) != types[i]) refuse();
  }
  return types;
}

} // namespace sartor::ops
