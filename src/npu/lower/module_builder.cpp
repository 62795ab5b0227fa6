#include "npu/lower/module_builder.h"

#include "support/dtype/element.h"

namespace sartor::tosa {
namespace {

Array transposed_array(const Array &array, const Ints &order) {
  Array result = Array::empty(array.dtype(), permute(array.shape(), order));
  Ints strides = permute(row_major_strides(array.shape()), order);
  int64_t size = dtype_size(array.dtype());
  std::byte *next = result.bytes();
  for_each_index(result.shape(), [&](const Ints &index) {
    next = std::copy_n(array.bytes() + dot(index, strides) * size, size, next);
  });
  return result;
}

} // namespace

Ints three_parts(const Ints &shape, int64_t first, int64_t end) {
  return {element_count(sublist(shape, 0, first)), element_count(sublist(shape, first, end)),
          element_count(sublist(shape, end, std::ssize(shape)))};
}

void ModuleBuilder::add(Operator op) {
  if (op.source_loc.empty()) op.source_loc = source_loc;
  for (ValueId id : op.outputs) scope_.producers[id] = scope_.body->operators.size();
  scope_.body->operators.push_back(std::move(op));
}

ValueId ModuleBuilder::add(Code code, const ValueIds &inputs, DType dtype, const Ints &shape,
                           const Attributes &attributes) {
  ValueId result = module.add({dtype, shape});
  add({code, inputs, {result}, attributes});
  return result;
}

std::optional<Operator> ModuleBuilder::producer(ValueId x) const {
  auto entry = scope_.producers.find(x);
  if (entry == scope_.producers.end() || !scope_.body->operators[entry->second].bodies.empty())
    return std::nullopt;
  return scope_.body->operators[entry->second];
}

Body ModuleBuilder::body(const ValueIds &inputs, const std::function<ValueIds()> &fill) {
  Body inner{inputs, {}, {}};
  Scope outer = std::exchange(scope_, {&inner});
  std::shared_ptr<void> restored(nullptr, [&](void *) { scope_ = std::move(outer); });
  inner.outputs = fill();
  return inner;
}

void ModuleBuilder::attempt(const std::function<void()> &action) {
  size_t operators = scope_.body->operators.size();
  ValueId values = std::ssize(module.values);
  try {
    action();
  } catch (...) {
    scope_.body->operators.resize(operators);
    scope_.producers.erase(scope_.producers.lower_bound(values), scope_.producers.end());
    std::erase_if(scope_.reshapes, [&](const auto &entry) { return entry.second >= values; });
    throw;
  }
}

ValueId ModuleBuilder::scalar(DType dtype, double value) {
  return module.add_constant(scalar_array(dtype, value).reshaped({1}));
}

Ints ModuleBuilder::aligned(ValueIds &operands) {
  size_t rank = 0;
  for (ValueId x : operands)
    if (!module[x].data || shape(x) != Ints{1}) rank = std::max(rank, shape(x).size());
  Ints result(rank, 1);
  for (ValueId &x : operands) {
    Ints own = shape(x) == Ints{1} ? Ints() : shape(x);
    own.insert(own.begin(), rank - own.size(), 1);
    for (size_t axis = 0; axis < rank; ++axis) result[axis] = std::max(result[axis], own[axis]);
    x = reshaped(x, own);
  }
  return result;
}

ValueId ModuleBuilder::unary(Code code, ValueId x, const Attributes &attributes) {
  ValueIds inputs{x};
  if (code == Code::negate) inputs.resize(3, like(x, 0));
  return add(code, inputs, dtype(x), shape(x), attributes);
}

ValueId ModuleBuilder::binary(Code code, ValueId a, ValueId b) {
  ValueIds inputs{a, b};
  Ints result = aligned(inputs);
  if (code == Code::mul) inputs.push_back(scalar(DType::int8, 0));
  return add(code, inputs, def_of(code).outputs[0].type == "bool" ? DType::boolean : dtype(a),
             result);
}

ValueId ModuleBuilder::select(ValueId condition, ValueId a, ValueId b) {
  ValueIds inputs{condition, a, b};
  Ints result = aligned(inputs);
  return add(Code::select, inputs, dtype(a), result);
}

ValueId ModuleBuilder::cast(ValueId x, DType to) {
  if (dtype(x) == to) return x;
  if (module[x].data && !(is_float(dtype(x)) && is_integer(to)))
    return module.add_constant(converted(*module[x].data, to));
  return add(Code::cast, {x}, to, shape(x));
}

ValueId ModuleBuilder::clamped(ValueId x, double lowest, double highest) {
  if (std::optional<Operator> inner = producer(x); inner && inner->code == Code::clamp)
    return clamped(inner->inputs[0], std::clamp(inner->attributes.min_val, lowest, highest),
                   std::clamp(inner->attributes.max_val, lowest, highest));
  if (is_integer(dtype(x))) {
    ValueRange whole = value_range(dtype(x));
    if (lowest <= whole.lowest && highest >= whole.highest) return x;
    lowest = std::max(lowest, whole.lowest);
    highest = std::min(highest, whole.highest);
  }
  return unary(Code::clamp, x, {.min_val = lowest, .max_val = highest});
}

ValueId ModuleBuilder::rescaled(ValueId x, DType to, const Attributes &attributes) {
  // The shift must leave room for the value, and a 48-bit one has no such rule.
  int shift = attributes.scale32 ? 30 : 14;
  ValueIds inputs{x, scalar(attributes.scale32 ? DType::int32 : DType::int16, 1 << shift),
                  scalar(DType::int8, shift), like(x, 0), scalar(to, 0)};
  return add(Code::rescale, inputs, to, shape(x), attributes);
}

ValueId ModuleBuilder::reshaped(ValueId x, const Ints &wanted) {
  if (shape(x) == wanted) return x;
  if (std::optional<Operator> inner = producer(x); inner && inner->code == Code::reshape)
    return reshaped(inner->inputs[0], wanted);
  auto [entry, is_new] = scope_.reshapes.try_emplace({x, wanted});
  if (is_new)
    entry->second = module[x].data
                        ? module.add_constant(module[x].data->reshaped(wanted))
                        : add(Code::reshape, {x, module.add_shape(wanted)}, dtype(x), wanted);
  return entry->second;
}

ValueId ModuleBuilder::transposed(ValueId x, const Ints &order) {
  Ints moved = order, result = permute(shape(x), order);
  std::erase_if(moved, [&](int64_t axis) { return module[x].shape[axis] == 1; });
  if (std::ranges::is_sorted(moved)) return reshaped(x, result);
  if (module[x].data) return module.add_constant(transposed_array(*module[x].data, order));
  return add(Code::transpose, {x}, dtype(x), result, {.perms = order});
}

ValueId ModuleBuilder::sliced(ValueId x, const Ints &starts, const Ints &sizes) {
  if (sizes == shape(x)) return x;
  return add(Code::slice, {x, module.add_shape(starts), module.add_shape(sizes)}, dtype(x), sizes);
}

ValueId ModuleBuilder::padded(ValueId x, const Ints &pads, ValueId value) {
  Ints result = shape(x);
  for (size_t i = 0; i < pads.size(); ++i) result[i / 2] += pads[i];
  if (result == shape(x)) return x;
  return add(Code::pad, {x, module.add_shape(pads), reshaped(value, {1})}, dtype(x), result);
}

ValueId ModuleBuilder::tiled(ValueId x, const Ints &multiples) {
  Ints result = shape(x);
  for (size_t i = 0; i < result.size(); ++i) result[i] *= multiples[i];
  return result == shape(x) ? x
                            : add(Code::tile, {x, module.add_shape(multiples)}, dtype(x), result);
}

ValueId ModuleBuilder::joined_along(ValueIds parts, int64_t axis) {
  int64_t most = std::max<int64_t>(target.limits.at("MAX_TENSOR_LIST_SIZE"), 2);
  while (parts.size() > 1) {
    ValueIds wholes;
    for (int64_t first = 0; first < std::ssize(parts); first += most) {
      ValueIds group = sublist(parts, first, std::min(first + most, std::ssize(parts)));
      Ints result = shape(group[0]);
      for (size_t i = 1; i < group.size(); ++i) result[axis] += module[group[i]].shape[axis];
      wholes.push_back(group.size() == 1
                           ? group[0]
                           : add(Code::concat, group, dtype(group[0]), result, {.axis = axis}));
    }
    parts = wholes;
  }
  return parts[0];
}

} // namespace sartor::tosa
