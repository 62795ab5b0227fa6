#include "npu/tosa/facts.h"

#include "support/dtype/element.h"

namespace sartor::tosa {
namespace {

int64_t saturated_product(const Ints &sizes) {
  return static_cast<int64_t>(std::min<uint64_t>(Value{DType::int8, sizes}.bytes(), INT64_MAX));
}

void add_axes(Facts &facts, const PortDef &port, const Value &value) {
  Ints numbers = value.is_shape ? get_elements<int64_t>(*value.data) : value.shape;
  for (size_t i = 0; i < port.axes.size(); ++i)
    if (port.axes[i] != "1") facts.emplace(port.axes[i], numbers[i]);
}

void add_attributes(Facts &facts, const Operator &op) {
  for_each_attribute(op, [&]<typename T>(std::string_view name, const T &value) {
    if constexpr (std::is_same_v<T, Ints>) {
      for (size_t i = 0; const std::string &element : def_of(op.code).element_names(name))
        facts[element] = value[i++];
    } else if constexpr (std::is_same_v<T, DType>) {
      facts["acc_bits"] = dtype_bits(value);
    } else if constexpr (std::is_integral_v<T> || std::is_enum_v<T>) {
      facts[std::string(name)] = static_cast<int64_t>(value);
    }
  });
}

int64_t bits_of(const Value &value) {
  return value.dtype == DType::boolean ? 1 : dtype_bits(value.dtype);
}

void add_input(Facts &facts, const Value &input) {
  Ints sizes = input.shape;
  facts["input_bits"] = bits_of(input);
  facts["input_rank"] = input.rank();
  facts["channels"] = sizes.empty() ? 1 : sizes.back();
  facts["elements"] = saturated_product(sizes);
  if (facts.contains("axis")) {
    int64_t axis = std::clamp<int64_t>(facts["axis"], 0, input.rank() - 1);
    facts["axis_size"] = sizes[axis];
    facts["before_axis"] = saturated_product(sublist(sizes, 0, axis));
    facts["after_axis"] = saturated_product(sublist(sizes, axis + 1, input.rank()));
  }
  facts["long_axes"] = input.rank() - std::ranges::count(sizes, 1);
  std::ranges::sort(sizes, std::greater());
  sizes.resize(std::max<int64_t>(input.rank() - 2, 0));
  facts["largest_but_two"] = saturated_product(sizes);
}

/// The largest, over the output channels, of the sum of the weights' magnitudes.
int64_t weight_sum(const Operator &op, const Value &weights, const Value &zero_point) {
  if (!weights.data || !is_integer(weights.dtype) || weights.data->size() == 0) return 0;
  bool is_depthwise = op.code == Code::depthwise_conv2d;
  int64_t channels = is_depthwise ? weights.shape[2] * weights.shape[3] : weights.shape[0];
  int64_t count = weights.data->size();
  bool has_zero = zero_point.data && zero_point.data->size() == 1;
  double zero = has_zero ? get_element<double>(*zero_point.data, 0) : 0;
  std::vector<double> sums(channels);
  ArrayView elements(*weights.data);
  for (int64_t i = 0; i < count; ++i)
    sums[is_depthwise ? i % channels : i / (count / channels)] +=
        std::abs(get_element<double>(elements, i) - zero);
  return convert_element<int64_t>(std::ranges::max(sums));
}

} // namespace

Facts facts_of(const Module &module, const Operator &op) {
  const OperatorDef &def = def_of(op.code);
  Facts facts{{"rank", 0}, {"largest_axis", 1}};
  for (size_t i = 0; i < op.inputs.size(); ++i) add_axes(facts, def.input(i), module[op.inputs[i]]);
  for (size_t i = 0; i < op.outputs.size(); ++i)
    add_axes(facts, def.output(i), module[op.outputs[i]]);
  add_attributes(facts, op);
  for (ValueId id : joined(op.inputs, op.outputs)) {
    if (module[id].is_shape) continue;
    facts["rank"] = std::max(facts["rank"], module[id].rank());
    for (int64_t size : module[id].shape)
      facts["largest_axis"] = std::max(facts["largest_axis"], size);
  }
  if (def.rows.empty()) return facts;
  if (!op.inputs.empty()) add_input(facts, module[op.inputs[0]]);
  if (!op.outputs.empty()) facts["output_bits"] = bits_of(module[op.outputs[0]]);
  if (contains(def.type_names, "weight")) {
    const Value &weights = module[op.inputs[1]];
    facts["constant_weights"] = weights.data && module[op.inputs[2]].data ? 1 : 0;
    facts["weight_sum"] = weight_sum(op, weights, module[op.inputs[4]]);
  }
  return facts;
}

std::vector<std::string> fact_names(const OperatorDef &def) {
  Module module;
  auto example = [&](const PortDef &port) {
    Ints ones(std::max<size_t>(port.axes.size(), 1), 1);
    return port.type == "shape" ? module.add_shape(ones) : module.add({DType::float32, ones});
  };
  Operator op{def.code, {}, {}};
  std::ranges::transform(def.inputs, std::back_inserter(op.inputs), example);
  std::ranges::transform(def.outputs, std::back_inserter(op.outputs), example);
  for_each_attribute(op, [&]<typename T>(std::string_view name, T &value) {
    if constexpr (std::is_same_v<T, Ints>) value.resize(def.element_names(name).size());
  });
  std::vector<std::string> names;
  for (const auto &[name, value] : facts_of(module, op)) names.push_back(name);
  return names;
}

} // namespace sartor::tosa
