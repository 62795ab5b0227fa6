#include "passes/canonicalize/constants.h"

#include "graph/rules.h"
#include "passes/fusion/roles.h"
#include "passes/quantized/lazy_weights.h"
#include "reference/interpreter.h"
#include "support/dtype/lazy_array.h"

namespace sartor {
namespace {

constexpr int64_t few_elements = 4096;

int64_t size_of(const Tensor &tensor) { return element_count(tensor.shape()).value(); }

/// Like `constant_value`, but a view of a stored array is computed only when it is read.
Array lazy_value(const Tensor &tensor) {
  std::optional<ConstantView> view = ConstantView::of(tensor);
  return view && !recipe_of(view->array) ? view->dense() : constant_value(tensor);
}

} // namespace

bool is_constant(const Tensor &tensor) {
  for (std::optional<Node> node = producer_of(tensor); node;
       node = producer_of(node->operands()[0])) {
    if (node->is<ops::Constant>()) return true;
    if (!node->def().traits.view || node->is<ops::BroadcastTo>() ||
        node->is<ops::SlidingWindows>() || !to_static(node->result().shape()))
      return false;
    if (auto window = node->as<ops::SliceView>(); window && !to_static(window->starts))
      return false;
  }
  return false;
}

Array constant_value(const Tensor &tensor) {
  std::vector<Node> views;
  for (std::optional<Node> node = producer_of(tensor); node;
       node = producer_of(node->operands()[0])) {
    if (auto stored = node->as<ops::Constant>()) {
      for (; !views.empty(); views.pop_back())
        stored->value = evaluate_primitive(views.back(), {stored->value});
      return stored->value;
    }
    views.push_back(*node);
  }
  fail("internal error: expected a constant, got ", tensor.type());
}

Replacement fold_constant(const Node &node) {
  const OpTraits &traits = node.def().traits;
  if (traits.effect || traits.composite || traits.runtime_op || node.is<ops::Constant>() ||
      !node.regions().empty() || !to_static(node.result().shape()) ||
      !std::ranges::all_of(node.operands(), is_constant))
    return {};
  int64_t read = 0;
  for (const Tensor &operand : node.operands()) read += size_of(operand);
  int64_t written = size_of(node.result());
  // The reference interpreter is far slower than a kernel at these ops.
  bool is_costly = node.is<ops::BatchMatmul>() || node.is<ops::Convolve>() || node.is<ops::Pool>();
  bool is_large = std::max(read, written) > few_elements;
  if (is_large && (written > read || is_costly || (traits.view && !node.is<ops::Reshape>())))
    return {};

  Tensor result = node.result();
  if (is_large && is_any<ops::Astype, ops::Reshape>(node) && !is_complex(result.dtype()) &&
      !is_complex(node.operands()[0].dtype())) {
    Array value = lazy_conversion(lazy_value(node.operands()[0]), result.dtype());
    return constant(node.graph(), value.reshaped(evaluate(result.shape(), {})));
  }
  std::vector<Array> operands;
  for (const Tensor &operand : node.operands()) operands.push_back(constant_value(operand));
  try {
    return constant(node.graph(), evaluate_primitive(node, operands));
  } catch (const Error &) {
    return {}; // The value depends on a symbol, or is an error for the run to report.
  }
}

} // namespace sartor
