#include "import/coreml/scope.h"

#include "import/common/computed_sizes.h"
#include "import/coreml/rules.h"
#include "support/dtype/element.h"
#include "support/shape/polynomial.h"

namespace sartor::coreml {
namespace {

/// Data-dependent sizes take the values that the model declares.
Tensor with_declared_shape(const Tensor &x, const Type &declared) {
  if (!declared.shape) return x;
  Shape shape = to_shape(*declared.shape);
  // The converter does not distinguish a scalar from a one-element vector.
  if (shape.size() + x.rank() == 1 && element_count(joined(shape, x.shape())) == 1)
    return reshape(x, shape);
  auto agree = [](const Dim &stated, const Dim &actual) {
    return stated == unknown_size || !actual.is_constant() || stated == actual;
  };
  if (!std::ranges::equal(shape, x.shape(), agree))
    fail("expected ", declared, " as declared, got ", x.type());
  for (int64_t axis = 0; axis < x.rank(); ++axis)
    if (!depends_on_data(x.dim(axis))) shape[axis] = unknown_size;
  return shape == Shape(x.rank(), unknown_size) ? x : ensure_shape(x, shape);
}

} // namespace

DType working_type(DType dtype) {
  if (dtype == DType::int16 || dtype == DType::uint16) return DType::int32;
  return is_half_float(dtype) ? DType::float32 : dtype;
}

Tensor with_type(const Tensor &x, DType dtype) { return x.dtype() == dtype ? x : astype(x, dtype); }

SourceLoc source_loc_of(const Operation &operation) {
  auto own = operation.attributes.find("name");
  bool is_named = own != operation.attributes.end() && !own->second.texts.empty();
  std::string name = !operation.outputs.empty() ? operation.outputs[0].name
                     : is_named                 ? own->second.texts[0]
                                                : "";
  return SourceLoc::of_node(name, operation.type);
}

void Scope::define(const std::string &name, const Held &held) {
  // The converter reuses a name for an op that replaces an earlier one.
  values_.insert_or_assign(name, held);
  if (!outer_ && held.working) name_tensor(prefix_ + name, held.working);
}

const Held &Scope::find(const std::string &name) const {
  for (const Scope *scope = this; scope; scope = scope->outer_)
    if (auto entry = scope->values_.find(name); entry != scope->values_.end()) return entry->second;
  fail("expected the name of an input or an earlier result, got ", quote(name));
}

Held Scope::held(const Tensor &stored) {
  if (!stored.type().is_tensor()) return {stored, stored, stored.dtype()};
  return {with_type(stored, working_type(stored.dtype())), stored, stored.dtype()};
}

Held Scope::held(const Value &value) {
  if (!value.type.element) fail("expected a tensor or a list of scalars, got ", value.type);
  if (value.type.element->is_text()) return {.texts = value.texts};
  return held(constant(import.graph, import.model.numbers_of(value)));
}

Held Scope::as_declared(Tensor result, const Type &declared) {
  if (declared.kind != Type::Kind::tensor || !result.type().is_tensor()) return held(result);
  DType dtype = declared.element->dtype;
  result = with_declared_shape(result, declared);
  if (result.dtype() == dtype) return held(with_folded_sizes(import.known, result));
  if (is_integer(dtype) && is_integer(result.dtype()))
    result = with_folded_sizes(import.known, with_type(result, working_type(dtype)));
  if (result.dtype() != working_type(dtype))
    fail("expected ", declared, " as declared, got ", result.type());
  bool stays_wide = is_float(dtype) ? !import.options.round_float16
                                    : !import.known.constant(result) && import.known.sizes(result);
  return stays_wide ? Held{result, result, dtype} : held(with_type(result, dtype));
}

void Scope::add(const Operation &operation) {
  SourceLoc source_loc = source_loc_of(operation);
  SourceLocScope at_node(function, source_loc);
  try {
    Call call(operation, *this);
    if (operation.type == "const") {
      if (operation.outputs.size() != 1) fail("expected 1 output, got ", operation.outputs.size());
      return define(operation.outputs[0].name, call.held("val"));
    }
    Results results = find_rule(operation.type, opset)->build(call);
    call.expect_all_read();
    if (results.tensors.size() < operation.outputs.size())
      fail("expected ", results.tensors.size(), " outputs, got ", operation.outputs.size());
    for (size_t i = 0; i < operation.outputs.size(); ++i) {
      const auto &[name, type] = operation.outputs[i];
      // A classifier's results stand for a string and a dictionary.
      Held value =
          results.labels.empty() ? as_declared(results.tensors[i], type) : held(results.tensors[i]);
      if (!results.labels.empty()) value.texts = results.labels[i];
      define(name, value);
    }
  } catch (const Error &error) {
    fail(source_loc, ": ", error.what());
  }
}

std::vector<Tensor> Scope::add_block(const Block &block, const std::vector<Tensor> &arguments) {
  if (block.inputs.size() != arguments.size())
    fail("the block must have ", arguments.size(), " inputs, got ", block.inputs.size());
  Scope inner(import, function, opset, "");
  inner.outer_ = this;
  return import.known.in_block([&] {
    for (size_t i = 0; i < arguments.size(); ++i)
      inner.define(block.inputs[i].name, held(arguments[i]));
    for (const Operation &operation : block.operations) inner.add(operation);
    std::vector<Tensor> results;
    for (const std::string &name : block.outputs)
      if (!results.emplace_back(inner.find(name).working))
        fail("expected numbers as a block's output, got ", quote(name));
    return results;
  });
}

} // namespace sartor::coreml
