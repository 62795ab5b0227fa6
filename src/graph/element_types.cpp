#include "graph/element_types.h"

#include "graph/rules.h"
#include "support/dtype/element.h"

namespace sartor {
namespace {

/// Whether the op only moves elements, without computing on their values.
bool only_moves(const OpDef &def) {
  using namespace ops;
  return def.traits.view || def.traits.effect || def.traits.containers || def.regions > 0 ||
         contains(std::array{&Constant::def, &Take::def, &Concatenate::def, &PadConstant::def,
                             &Overwrite::def, &Where::def, &BitCast::def, &CallRegion::def,
                             &RunDelegate::def},
                  &def);
}

bool is_arithmetic(const OpDef &def, const OperandDef &operand) {
  // `max` and `min` do arithmetic, and are declared for any type only so that they accept bools.
  return operand.elements == Elements::number || operand.elements == Elements::floating ||
         operand.elements == Elements::integer || &def == &ops::Max::def || &def == &ops::Min::def;
}

/// These ops accept any type for their nearest-neighbour modes, but do arithmetic in other modes.
bool interpolates(const Node &node) {
  return node.is<ops::Resize>() || node.is<ops::Resample>() || node.is<ops::GridSample>();
}

bool holds_complex(const Tensor &tensor) { return is_complex(tensor.dtype()); }

bool takes_complex_rule(const Node &node) {
  return complex_rule(node.def()) &&
         (std::ranges::any_of(node.operands(), holds_complex) || holds_complex(node.result()));
}

/// The attribute, if it asks for a result in float16 or bfloat16.
DType *half_float_in(Attribute &attribute) {
  auto *dtype = std::get_if<DType>(&attribute);
  return dtype && is_half_float(*dtype) ? dtype : nullptr;
}

/// False for a composite that accepts any type, since the ops that it decomposes into are widened.
bool computes_on_half_floats(const Node &composite) {
  OpArgs args = composite.args();
  const OpDef &def = composite.def();
  for (size_t i = 0; i < args.operands.size(); ++i)
    if (is_arithmetic(def, def.operands[i]) || interpolates(composite))
      for (const Tensor &operand : args.operands[i])
        if (is_half_float(operand.dtype())) return true;
  // These two ops promise results within a range, which a later rounding could exceed.
  if (composite.is<ops::SaturateCast>() || composite.is<ops::RandomUniform>()) return false;
  return std::ranges::any_of(args.attributes, half_float_in);
}

bool is_rearranged_constant(const Tensor &x) {
  std::optional<Node> node = producer_of(x);
  while (node && (node->is<ops::Transpose>() || node->is<ops::Reshape>()))
    node = producer_of(node->operands()[0]);
  return node && node->is<ops::Constant>();
}

std::vector<Tensor> on_wider_types(const Node &node) {
  OpArgs args = node.args();
  for (std::vector<Tensor> &group : args.operands)
    for (Tensor &operand : group)
      if (is_half_float(operand.dtype()) || !node.def().traits.composite)
        operand = widened(operand);
  for (Attribute &attribute : args.attributes)
    if (DType *dtype = half_float_in(attribute)) *dtype = DType::float32;
  std::vector<Tensor> results = build(node.graph(), node.def(), args);
  std::vector<TensorType> wanted = types_of(node.results());
  for (size_t i = 0; i < results.size(); ++i)
    if (results[i].dtype() != wanted[i].dtype) results[i] = astype(results[i], wanted[i].dtype);
  return results;
}

} // namespace

void expect_supported_type(const OpDef &def, const OperandDef &operand, const Tensor &tensor) {
  if (is_storage(tensor.dtype()) && is_arithmetic(def, operand))
    fail(operand.name, " must hold a type with arithmetic, got the storage type ", tensor.type());
  if (holds_complex(tensor) && !complex_rule(def) && !only_moves(def) &&
      (is_arithmetic(def, operand) || !def.traits.composite))
    fail(operand.name, " must hold real numbers, got ", tensor.type());
}

Tensor widened(const Tensor &x) {
  DType dtype = computed_type(x.dtype());
  if (dtype == x.dtype()) return x;
  std::vector<Node> views;
  Tensor source = x;
  if (is_rearranged_constant(x))
    for (; !match<ops::Constant>(source); source = views.back().operands()[0])
      views.push_back(producer_of(source).value());
  Tensor wide = astype(source, dtype);
  for (const Node &view : views | std::views::reverse)
    wide = build(view.graph(), view.def(), {{{wide}}, view.args().attributes, {}})[0];
  return wide;
}

bool needs_native_types(const Node &node) {
  if (only_moves(node.def())) return false;
  auto is_foreign = [](const Tensor &tensor) { return !is_native(tensor.dtype()); };
  bool reads_foreign = std::ranges::any_of(node.operands(), is_foreign);
  if (!reads_foreign && std::ranges::none_of(node.results(), is_foreign)) return false;
  if (takes_complex_rule(node)) return true;
  if (node.def().traits.composite) return computes_on_half_floats(node);
  return reads_foreign && !node.is<ops::Astype>();
}

std::vector<Tensor> decomposition_of(const Node &node) {
  if (!needs_native_types(node)) return node.def().decompose(node.args());
  if (takes_complex_rule(node)) return {complex_rule(node.def())(node)};
  return on_wider_types(node);
}

} // namespace sartor
