#include "npu/spirv_graph/graph.h"

#include "npu/spirv_graph/binary.h"
#include "npu/tosa/operators.h"
#include "support/dtype/element.h"
#include "support/message.h"

namespace sartor::spirv {
namespace {

using tosa::Code;
using tosa::Operator;
using tosa::Value;
using tosa::ValueId;

constexpr uint32_t uniform_constant = 0, binding = 33, descriptor_set = 34;
/// The number of elements that fit in one instruction.
constexpr int64_t max_inline_elements = 65000;

int64_t accumulator_number(DType dtype) {
  std::array types{DType::int32, DType::float16, DType::float32, DType::int64};
  return std::ranges::find(types, held_type(dtype)) - types.begin() + 1;
}

class GraphEncoder {
public:
  explicit GraphEncoder(const tosa::Module &module) : module_(tosa::normalized(module)) {}

  GraphModule run() {
    const tosa::Body &main = module_.main;
    Words types, interface;
    std::vector<std::string> names = joined(module_.input_names, module_.output_names);
    for (ValueId id : joined(main.inputs, main.outputs)) {
      types.push_back(type_of(id));
      interface.push_back(add_port(types.back(), interface.size(), names[interface.size()]));
    }
    Id type = binary_.declared(Opcode::type_graph,
                               joined(Words{static_cast<uint32_t>(main.inputs.size())}, types));
    Id graph = binary_.fresh_id();
    binary_.add(Section::graph, Opcode::graph_entry_point,
                joined(Words{graph}, literal("main"), interface));
    binary_.add(Section::graph, Opcode::graph, {type, graph});
    for (int64_t i = 0; ValueId id : main.inputs)
      ids_[id] = add_result(Opcode::graph_input, type_of(id), {binary_.number(i++)});
    for (const Operator &op : main.operators) add_operator(op);
    for (int64_t i = 0; ValueId id : main.outputs)
      binary_.add(Section::graph, Opcode::graph_set_output, {ids_.at(id), binary_.number(i++)});
    binary_.add(Section::graph, Opcode::graph_end, {});
    return {binary_.bytes(), std::move(constants_)};
  }

private:
  Id type_of(ValueId id) { return binary_.tensor_type(module_[id].dtype, module_[id].shape); }

  Id add_port(Id type, uint32_t number, const std::string &name) {
    constexpr size_t longest_name = 1024;
    Id pointer = binary_.declared(Opcode::type_pointer, {uniform_constant, type});
    Id variable = binary_.fresh_id();
    binary_.add(Section::globals, Opcode::variable, {pointer, variable, uniform_constant});
    if (name.size() <= longest_name)
      binary_.add(Section::names, Opcode::name, joined(Words{variable}, literal(name)));
    binary_.add(Section::decorations, Opcode::decorate, {variable, descriptor_set, 0});
    binary_.add(Section::decorations, Opcode::decorate, {variable, binding, number});
    return variable;
  }

  Id add_result(Opcode opcode, Id type, const Words &operands) {
    Id id = binary_.fresh_id();
    binary_.add(Section::graph, opcode, joined(Words{type, id}, operands));
    return id;
  }

  Id sizes(const Ints &values) {
    for (int64_t value : values)
      if (!std::in_range<int32_t>(value))
        fail("a SPIR-V graph holds sizes of 32 bits, got ", value);
    return binary_.vector(converted(Array::from(values.empty() ? Ints{1} : values), DType::int32));
  }

  /// An operand that TOSA wants constant goes into the module, where a compiler can read it.
  Id operand(ValueId id, const tosa::PortDef &port) {
    const Value &value = module_[id];
    if (value.is_shape) return sizes(get_elements<int64_t>(*value.data));
    if (value.data && port.is_constant && value.data->size() <= max_inline_elements)
      return binary_.vector(*value.data);
    if (!ids_.contains(id)) {
      ids_[id] = binary_.declared(Opcode::graph_constant,
                                  {static_cast<uint32_t>(constants_.size())}, type_of(id));
      constants_.push_back(converted(value.data->reshaped(value.rank() > 0 ? value.shape : Ints{1}),
                                     held_type(value.dtype)));
    }
    return ids_[id];
  }

  template <typename T>
  Id attribute(const Operator &op, const T &value) {
    if constexpr (std::is_same_v<T, Ints>)
      return sizes(value);
    else if constexpr (std::is_same_v<T, double>)
      return binary_.scalar(scalar_array(module_[op.inputs[0]].dtype, value));
    else if constexpr (std::is_same_v<T, DType>)
      return binary_.number(accumulator_number(value));
    else if constexpr (std::is_same_v<T, bool>)
      return binary_.scalar(Array::scalar(value));
    else if constexpr (std::is_same_v<T, std::string>)
      fail("expected an attribute that SPIR-V has, got a text");
    else
      return binary_.number(static_cast<int64_t>(value));
  }

  /// The instructions are numbered from 0, in the order of the operators.
  Id add_instruction(Code code, Id type, const Words &operands) {
    if (code > Code::rescale)
      fail("expected an operator that SPIR-V has, got ", tosa::def_of(code).name);
    return add_result(
        Opcode::ext_inst, type,
        joined(Words{binary_.instruction_set(), static_cast<uint32_t>(code) - 1}, operands));
  }

  void add_operator(const Operator &op) {
    Words operands, types;
    tosa::for_each_attribute(
        op, [&](std::string_view, const auto &value) { operands.push_back(attribute(op, value)); });
    for (size_t i = 0; i < op.inputs.size(); ++i)
      operands.push_back(operand(op.inputs[i], tosa::def_of(op.code).input(i)));
    for (ValueId id : op.outputs) types.push_back(type_of(id));
    if (op.code == Code::identity && !contains(module_.main.outputs, op.outputs[0])) {
      ids_[op.outputs[0]] = operands[0];
    } else if (op.code == Code::identity) {
      // A graph output must be the result of an instruction.
      ids_[op.outputs[0]] = add_instruction(Code::reshape, types[0],
                                            {operands[0], sizes(module_[op.outputs[0]].shape)});
    } else if (types.size() == 1) {
      ids_[op.outputs[0]] = add_instruction(op.code, types[0], operands);
    } else {
      Id parts = add_instruction(op.code, binary_.declared(Opcode::type_struct, types), operands);
      for (uint32_t i = 0; i < types.size(); ++i)
        ids_[op.outputs[i]] = add_result(Opcode::composite_extract, types[i], {parts, i});
    }
  }

  tosa::Module module_;
  Binary binary_;
  std::map<ValueId, Id> ids_;
  std::vector<Array> constants_;
};

} // namespace

GraphModule encode_graph(const tosa::Module &module) { return GraphEncoder(module).run(); }

} // namespace sartor::spirv
