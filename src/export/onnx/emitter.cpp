#include "export/onnx/emitter.h"

#include "support/dtype/element.h"

namespace sartor::onnx_out {

DType carrier_of(DType dtype) {
  if (is_float(dtype)) return is_native(dtype) || dtype == DType::float16 ? dtype : DType::float32;
  return dtype_bits(dtype) < 32 || dtype == DType::int32 ? DType::int32 : DType::int64;
}

std::string Emitter::fresh_name(const std::string &stem) {
  for (size_t number = taken_.size();; ++number)
    if (std::string name = message(stem, "_", number); taken_.insert(name).second) return name;
}

Value Emitter::operator()(const Tensor &tensor) const {
  return tensor ? values_.at(id_of(tensor)) : Value();
}

Values Emitter::operator()(const std::vector<Tensor> &tensors) const {
  Values values;
  for (const Tensor &tensor : tensors) values.push_back((*this)(tensor));
  return values;
}

void Emitter::define(const std::vector<Tensor> &tensors, const Values &values,
                     const Shape &symbols) {
  for (size_t i = 0; i < tensors.size(); ++i) {
    const TensorType &type = tensors[i].type();
    values_[id_of(tensors[i])] = values.at(i);
    for (int64_t axis = 0; type.is_tensor() && axis < std::ssize(type.shape); ++axis)
      if (contains(symbols, type.shape[axis]))
        bind(type.shape[axis].symbol(), values[i], axis, false);
  }
}

Values Emitter::op(const std::vector<DType> &results, const std::string &type, const Values &inputs,
                   Attributes attributes) {
  NodeProto node{type, {}, {}, std::move(attributes), source_loc};
  for (const Value &input : inputs) node.inputs.push_back(input.name);
  while (!node.inputs.empty() && node.inputs.back().empty()) node.inputs.pop_back();
  Values outputs;
  for (DType dtype : results) {
    need_type(dtype);
    outputs.push_back({node.outputs.emplace_back(fresh_name(type)), dtype});
  }
  scopes_.back().graph.nodes.push_back(std::move(node));
  return outputs;
}

Value Emitter::op(DType result, const std::string &type, const Values &inputs,
                  Attributes attributes) {
  return op(std::vector{result}, type, inputs, std::move(attributes))[0];
}

Value Emitter::op(const std::string &type, const Values &inputs, Attributes attributes) {
  return op(inputs.at(0).dtype, type, inputs, std::move(attributes));
}

Value Emitter::where(const Value &condition, const Value &x, const Value &y) {
  DType carrier = carrier_of(x.dtype);
  return cast(op(carrier, "Where", {condition, cast(x, carrier), cast(y, carrier)}), x.dtype);
}

Value Emitter::cast(const Value &x, DType dtype) {
  if (x.dtype == dtype) return x;
  Attributes attributes{{"to", static_cast<int64_t>(dtype)}};
  if (is_float(dtype) && dtype_bits(dtype) == 8) attributes.emplace_back("saturate", 0);
  if (dtype == DType::float8_e8m0fnu) attributes.emplace_back("round_mode", "nearest");
  return op(dtype, "Cast", {x}, attributes);
}

Value Emitter::reshape(const Value &x, const Shape &shape) {
  // Without `allowzero`, a size of 0 would copy the operand's size.
  std::optional<Ints> known = to_static(shape);
  bool may_be_zero = !known || contains(*known, 0);
  return op("Reshape", {x, sizes(shape)},
            may_be_zero ? Attributes{{"allowzero", 1}} : Attributes());
}

void Emitter::need_type(DType dtype) {
  if (dtype == DType::float4_e2m1fn) need_opset(23);
  if (dtype == DType::float8_e8m0fnu) need_opset(24);
  if (dtype_bits(dtype) == 2) need_opset(25);
  if (dtype_bits(dtype) == 6) need_opset(28);
}

Value Emitter::constant(const Array &array, const std::string &name) {
  constexpr int64_t max_shared_bytes = 256;
  std::string key =
      array.byte_size() <= max_shared_bytes ? message(type_of(array), bytes_of(array)) : "";
  if (auto known = small_constants_.find(key); known != small_constants_.end())
    return known->second;
  need_type(array.dtype());
  Value value{!name.empty() && taken_.insert(name).second ? name : fresh_name("constant"),
              array.dtype()};
  main_graph().initializers.emplace_back(value.name, array);
  if (!key.empty()) small_constants_.emplace(key, value);
  return value;
}

Value Emitter::number(double value, DType dtype) { return constant(scalar_array(dtype, value)); }

std::shared_ptr<const GraphProto>
Emitter::subgraph(const std::vector<TensorType> &inputs, const std::vector<TensorType> &types,
                  const std::function<Values(const Values &)> &fill) {
  std::string outer_source_loc = source_loc;
  GraphProto &graph = scopes_.emplace_back().graph;
  Values arguments;
  for (const TensorType &type : inputs)
    arguments.push_back(
        {graph.inputs.emplace_back(Port{fresh_name("carried"), type}).name, type.dtype});
  Values results = fill(arguments);
  source_loc = outer_source_loc;
  // Each output of a subgraph must be a distinct result of one of the subgraph's own nodes.
  for (size_t i = 0; i < types.size(); ++i)
    graph.outputs.push_back(
        {op("Identity", {after_failure(results.at(i), types[i])}).name, types[i]});
  auto finished = std::make_shared<GraphProto>(std::move(graph));
  scopes_.pop_back();
  return finished;
}

void Emitter::fail_unless(const Value &flag) {
  Value zero = op("Gather", {integers({0}), cast(op("Not", {flag}), DType::int64)});
  Value &failure = scopes_.back().failure;
  failure = failure.name.empty() ? zero : op("Add", {failure, zero});
}

Value Emitter::after_failure(const Value &value, const TensorType &type) {
  const Value &failure = scopes_.back().failure;
  if (failure.name.empty() || !type.is_tensor()) return value;
  return op("Reshape", {value, op("Add", {op(DType::int64, "Shape", {value}), failure})});
}

} // namespace sartor::onnx_out
