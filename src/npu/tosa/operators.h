// What TOSA 1.0 says of each operator: its operands, attributes, types and rules.
#pragma once

#include "npu/tosa/condition.h"
#include "npu/tosa/module.h"

namespace sartor::tosa {

/// One input or output of an operator.
struct PortDef {
  std::string name;
  /// One of the operator's type names, a type such as "i32", or "shape". Empty allows any tensor.
  std::string type;
  /// A name or a fixed number for each axis, or for each element of a shape. Empty means any.
  std::vector<std::string> axes;
  int64_t min_rank = 0;
  /// The operand must be a constant, unless the target has the extension "dynamic".
  bool is_constant = false;
  /// The port is variadic, and takes all the remaining values.
  bool is_list = false;
};

template <typename... Types>
using MemberOf = std::variant<Types Attributes::*...>;

struct AttributeDef {
  std::string_view name;
  MemberOf<Ints, int64_t, DType, NanMode, ResizeMode, Rounding, double, bool, std::string> member;
};

/// One type combination that an operator supports.
struct TypeRow {
  std::vector<DType> types;
  /// "pro_int" or "pro_fp"; empty if either profile supports the combination.
  std::string profile;
  std::vector<std::string> extensions;
};

struct OperatorRule {
  Condition condition;
  /// What the user can do where the condition fails; may be empty.
  std::string advice;
};

struct OperatorDef {
  Code code = Code::identity;
  std::string name;
  std::vector<PortDef> inputs, outputs;
  /// In the specification's order.
  std::vector<AttributeDef> attributes;
  /// The names of the entries of `TypeRow::types`. "acc" is the attribute `acc_type`.
  std::vector<std::string> type_names;
  /// Empty for an operator that takes any types.
  std::vector<TypeRow> rows;
  /// The extension that the operator itself needs, if any.
  std::string extension;
  /// An operator that fails one of `errors` or `sizes` is invalid. `sizes` are checked only if
  /// `errors` hold. `limits` are the conditions of the TOSA level.
  std::vector<OperatorRule> errors, sizes, limits;
  /// The number of nested bodies.
  int bodies = 0;

  /// The fact names of the elements of a list attribute, such as "stride_y" and "stride_x". Empty
  /// if its length is not fixed.
  std::vector<std::string> element_names(std::string_view attribute) const;
  const PortDef &input(size_t index) const { return inputs[std::min(index, inputs.size() - 1)]; }
  const PortDef &output(size_t index) const { return outputs[std::min(index, outputs.size() - 1)]; }
};

const std::vector<OperatorDef> &all_operators();
const OperatorDef &def_of(Code code);
/// By a name such as "CONV2D". Null where there is none.
const OperatorDef *find_operator(std::string_view name);

/// For a short name such as "i32".
std::optional<DType> find_type(std::string_view name);

// The specification's names of the enum values, starting at value 1.
std::vector<std::string_view> names_of(NanMode);
std::vector<std::string_view> names_of(ResizeMode);
std::vector<std::string_view> names_of(Rounding);

/// Calls `visit` with the name and the value of each attribute of `op`.
template <typename Op, typename Visit>
void for_each_attribute(Op &op, Visit &&visit) {
  for (const AttributeDef &def : def_of(op.code).attributes)
    std::visit([&](auto member) { visit(def.name, op.attributes.*member); }, def.member);
}

} // namespace sartor::tosa
