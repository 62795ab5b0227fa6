// An op's schema and rules, as tools/opgen generates them from its record in ops/*.td.
#pragma once

#include "graph/reduce_kind.h"
#include "sartor/graph.h"
#include "support/shape/shape.h"

namespace sartor {

/// The element types that an operand accepts. `number` is any but bool, `floating` includes
/// complex, and `index` is int32 or int64. `mixed` is any, and need not match the other operands.
enum class Elements : uint8_t { any, number, floating, integer, boolean, index, mixed };
/// How many tensors an operand holds: one, at most one, or any number.
enum class Arity : uint8_t { one, optional, many };

struct OperandDef {
  std::string_view name;
  Elements elements;
  Arity arity;

  /// Whether the operand is one of those that must share an element type.
  bool is_data() const { return elements < Elements::boolean; }
};

using Attribute = std::variant<bool, int64_t, double, std::string, Ints, Axes, Dim, Shape, DType,
                               ReduceKind, Array>;
/// In the order of `Attribute`'s alternatives.
enum class AttributeKind : uint8_t {
  flag,
  integer,
  real,
  text,
  integers,
  axes,
  size,
  sizes,
  dtype,
  reduce_kind,
  array
};

struct AttributeDef {
  std::string_view name;
  AttributeKind kind;
  /// Whether the attribute holds data-dependent symbols that the op binds.
  bool binds = false;
  /// The C++ source of the default value, if any, and whether the builder takes the attribute in a
  /// struct of options.
  std::string_view default_source = {};
  bool is_option = false;
};

/// See ops/schema.td.
struct OpTraits {
  bool composite = false;
  bool elementwise = false;
  bool view = false;
  bool effect = false;
  bool internal = false;
  bool runtime_op = false;
  bool containers = false;
  bool draws = false;
  bool zero_gradient = false;
  bool no_gradient = false;
};

struct OpArgs;

struct OpDef {
  std::string_view name;
  std::vector<OperandDef> operands;
  std::vector<AttributeDef> attributes;
  /// The number of nested blocks.
  int regions;
  /// Whether the op's builder returns a vector of tensors.
  bool gives_many;
  OpTraits traits;
  /// The type rule. Call it through `infer_op` in graph/rules.h, which checks the operands first.
  std::vector<TensorType> (*infer)(const OpDef &, const OpArgs &);
  /// Builds the op's results from other ops. Null for a primitive.
  std::vector<Tensor> (*decompose)(const OpArgs &);
  /// Builds the operands' gradients, grouped like `OpArgs::operands`, from the results `y` and
  /// their gradients `dy`. An empty handle means no gradient. Null if the op has no such rule.
  std::vector<std::vector<Tensor>> (*gradient)(const OpArgs &, const std::vector<Tensor> &y,
                                               const std::vector<Tensor> &dy);

  bool binds_symbols() const { return std::ranges::any_of(attributes, &AttributeDef::binds); }
};

const std::vector<const OpDef *> &all_ops();

/// The sizes that an attribute holds, if any.
Shape sizes_in(const Attribute &attribute);

} // namespace sartor
