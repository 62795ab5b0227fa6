#include "npu/tosa/module.h"

#include "support/dtype/element.h"

#include <ranges>
#include <set>

namespace sartor::tosa {
namespace {

void note_uses(const Module &module, const Body &body, std::set<ValueId> &known, ValueIds &free) {
  auto use = [&](const ValueIds &ids) {
    for (ValueId id : ids)
      if (!module[id].data && known.insert(id).second) free.push_back(id);
  };
  known.insert(body.inputs.begin(), body.inputs.end());
  for (const Operator &op : body.operators) {
    use(op.inputs);
    for (const Body &inner : op.bodies) note_uses(module, inner, known, free);
    known.insert(op.outputs.begin(), op.outputs.end());
  }
  use(body.outputs);
}

ValueId add_twin(Module &module, ValueId id) {
  return module.add({module[id].dtype, module[id].shape});
}

void replace_uses(Body &body, ValueId old, ValueId fresh) {
  for (Operator &op : body.operators) {
    std::ranges::replace(op.inputs, old, fresh);
    for (Body &inner : op.bodies) replace_uses(inner, old, fresh);
  }
  std::ranges::replace(body.outputs, old, fresh);
}

void pass_captured_values(Module &module, Operator &op) {
  for (ValueId outer : captured_values(module, op)) {
    op.inputs.push_back(outer);
    for (Body &body : op.bodies) {
      body.inputs.push_back(add_twin(module, outer));
      replace_uses(body, outer, body.inputs.back());
    }
    if (op.code != Code::while_loop) continue;
    op.bodies[1].outputs.push_back(op.bodies[1].inputs.back());
    op.outputs.push_back(add_twin(module, outer));
  }
}

void normalize(Module &module, Body &body, const std::string &source_loc) {
  std::set<ValueId> results;
  for (Operator &op : body.operators) {
    pass_captured_values(module, op);
    for (Body &inner : op.bodies) normalize(module, inner, op.source_loc);
    results.insert(op.outputs.begin(), op.outputs.end());
  }
  for (ValueId &output : body.outputs) {
    if (results.erase(output) > 0) continue;
    // As in SPIR-V, the shape of a scalar is [1].
    if (const Value &value = module[output]; value.is_shape)
      output = module.add_constant(
          converted(value.shape[0] > 0 ? *value.data : Array::from(Ints{1}), DType::int32));
    body.operators.push_back(
        {Code::identity, {output}, {add_twin(module, output)}, {}, source_loc});
    output = body.operators.back().outputs[0];
  }
}

void keep_needed(Body &body, std::set<ValueId> &needed) {
  needed.insert(body.outputs.begin(), body.outputs.end());
  std::vector<Operator> kept;
  for (Operator &op : body.operators | std::views::reverse) {
    if (std::ranges::none_of(op.outputs, [&](ValueId id) { return needed.contains(id); }) &&
        !holds_operator(op, {Code::variable_write, Code::custom}))
      continue;
    needed.insert(op.inputs.begin(), op.inputs.end());
    for (Body &inner : op.bodies) keep_needed(inner, needed);
    kept.push_back(std::move(op));
  }
  std::ranges::reverse(kept);
  body.operators = std::move(kept);
}

} // namespace

uint64_t Value::bytes() const {
  constexpr uint64_t most = uint64_t{1} << 63;
  uint64_t total = dtype == DType::int48 ? 6 : dtype_size(dtype);
  for (int64_t size : shape)
    if (__builtin_mul_overflow(total, std::max<int64_t>(size, 0), &total) || total > most)
      total = most;
  return total;
}

ValueId Module::add(Value value) {
  values.push_back(std::move(value));
  return std::ssize(values) - 1;
}

ValueId Module::add_shape(const Ints &sizes) {
  return add({DType::int64, {std::ssize(sizes)}, Array::from(sizes), true});
}

std::vector<Value> Module::values_of(const ValueIds &ids) const { return permute(values, ids); }

std::vector<TensorType> Module::types_of(const ValueIds &ids) const {
  std::vector<TensorType> types;
  for (ValueId id : ids) types.push_back(values[id].type());
  return types;
}

int64_t count_operators(const Body &body) {
  int64_t count = std::ssize(body.operators);
  for (const Operator &op : body.operators)
    for (const Body &inner : op.bodies) count += count_operators(inner);
  return count;
}

bool holds_operator(const Operator &op, std::initializer_list<Code> codes) {
  for (const Body &body : op.bodies)
    for (const Operator &inner : body.operators)
      if (holds_operator(inner, codes)) return true;
  return contains(codes, op.code);
}

ValueIds captured_values(const Module &module, const Operator &op) {
  std::set<ValueId> known;
  ValueIds free;
  for (const Body &body : op.bodies) note_uses(module, body, known, free);
  return free;
}

Module normalized(Module module) {
  normalize(module, module.main, "an output");
  return module;
}

void remove_unused(Module &module) {
  std::set<ValueId> needed;
  keep_needed(module.main, needed);
}

} // namespace sartor::tosa
