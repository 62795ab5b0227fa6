#include "graph/rules.h"

#include "support/shape/dim_parser.h"
#include "support/shape/polynomial.h"

#include <sstream>

namespace sartor::ops {
namespace {

std::vector<TensorType> listed_types(const std::string &types) {
  std::vector<TensorType> results;
  std::istringstream words(types);
  for (std::string word; words >> word;) results.push_back(parse_tensor_type(word));
  return results;
}

template <typename Op>
std::vector<TensorType> region_types(const Op &op) {
  if (!match<Constant>(op.module) || op.module.dtype() != DType::uint8)
    fail("the module must be a constant of uint8, got ", op.module.type());
  std::vector<TensorType> results = listed_types(op.types);
  for (const TensorType &type : joined(types_of(op.inputs), results))
    if (!type.is_tensor() || !type.is_ranked() || !to_static(type.shape))
      fail("a region takes and gives tensors of fixed shapes, got ", type);
  for (const TensorType &type : results) element_count(evaluate(type.shape, {}));
  return results;
}

} // namespace

void Function::infer() const { expect_types("the function's arguments", body.arguments(), {}); }

void Yield::infer() const {}

TensorType Input::infer() const {
  TensorType parsed = parse_tensor_type(type);
  for (const Dim &size : parsed.shape) {
    if (depends_on_data(size)) fail("an input's symbol must not start with \"?\", got ", size);
    if (!parsed.is_tensor() && !size.is_constant())
      fail("each axis in a list or an optional must be a size or -1, got ", parsed.shape);
    if (size.is_constant() ? size.value() < (parsed.is_tensor() ? 0 : varying_size)
                           : size.symbol().empty())
      fail("each axis of an input must be a size or a symbol, got ", parsed.shape);
  }
  return parsed;
}

TensorType DefaultInput::infer() const {
  expect_length("the declared shape", shape, value.rank());
  for (int64_t i = 0; i < value.rank(); ++i)
    if (shape[i].is_constant() && shape[i] != value.shape()[i])
      fail("the default must have the shape ", shape, ", got ", value.shape());
  return Input{name, TensorType{value.dtype(), shape}.str(), function}.infer();
}

TensorType Variable::infer() const {
  expect_choice("role", role, {"", state_role});
  return type_of(initial);
}

void Assign::infer() const {
  if (std::optional<Node> node = producer_of(variable); !node || !node->is<Variable>())
    fail("expected a variable, got another ", variable.type());
  if (!value.type().is_tensor() || (value.type().is_ranked() && value.rank() != variable.rank()))
    fail("the value must be ", variable.type(), ", got ", value.type());
  for (int64_t i = 0; value.type().is_ranked() && i < value.rank(); ++i)
    require_equal(value.dim(i), variable.dim(i),
                  message("the value's axis ", i, " ({}) must equal the variable's ({})"));
}

std::vector<TensorType> Deferred::infer() const { return listed_types(types); }
std::vector<TensorType> CallRegion::infer() const { return region_types(*this); }
std::vector<TensorType> RunDelegate::infer() const { return region_types(*this); }

void Output::infer() const {
  if (name.empty()) fail("an output needs a name, got an empty one");
}

TensorType Constant::infer() const { return type_of(value); }

TensorType Stitched::infer() const {
  expect_types("the body's arguments", body.arguments(), inputs);
  if (body.results().size() != 1) fail("the body must give 1 result, got ", body.results().size());
  return body.results()[0].type();
}

std::vector<TensorType> FusionGroup::infer() const {
  expect_types("the body's arguments", body.arguments(), {});
  return types_of(body.results());
}

} // namespace sartor::ops
