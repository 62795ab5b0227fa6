#include "npu/lower/constants.h"

#include "graph/element_types.h"
#include "graph/rules.h"
#include "reference/interpreter.h"
#include "support/dtype/element.h"

namespace sartor::tosa {
namespace {

constexpr int max_depth = 64;
constexpr int64_t few_elements = 4096, max_computed_elements = 1 << 24;

bool is_worth_computing(const Node &node, const Tensor &x, const std::vector<Array> &operands) {
  int64_t read = 0, written = element_count(sizes_of(x));
  for (const Array &operand : operands) read += operand.size();
  if (node.is<ops::BatchMatmul>() || node.is<ops::Convolve>())
    return std::max(read, written) <= few_elements;
  // TOSA has no 64-bit types to compute these at run time, so larger results are folded.
  return written <=
         std::max(read, dtype_size(x.dtype()) == 8 ? max_computed_elements : few_elements);
}

} // namespace

bool has_fixed_shape(const Tensor &x) { return x.type().is_tensor() && to_static(x.shape()); }

void with_scratch_block(const Node &node, const std::function<std::vector<Tensor>()> &build,
                        const std::function<void(const Block &)> &read) {
  Block block;
  build_before(node, [&] {
    block = trace_block(node.graph(), {}, [&](auto &) { return build(); });
    return block.results();
  });
  std::shared_ptr<void> discarded(nullptr, [&](void *) { discard_block(node.graph(), block); });
  read(block);
}

std::optional<double> Constants::uniform(const Tensor &x) {
  std::optional<Array> array = of(x);
  if (!array || array->size() == 0 || is_complex(array->dtype())) return std::nullopt;
  for (int64_t i = 1; i < array->size(); ++i)
    if (get_code(*array, i) != get_code(*array, 0)) return std::nullopt;
  return get_element<double>(*array, 0);
}

const std::optional<Array> &Constants::lookup(const Tensor &x, int depth) {
  if (auto entry = known_.find(id_of(x)); entry != known_.end()) return entry->second;
  std::optional<Array> value =
      depth < max_depth && has_fixed_shape(x) ? derive(x, depth + 1) : std::nullopt;
  return known_[id_of(x)] = std::move(value);
}

std::optional<Array> Constants::derive(const Tensor &x, int depth) {
  if (element_count(sizes_of(x)) == 0) return Array::empty(x.dtype(), sizes_of(x));
  std::optional<Node> node = producer_of(x);
  if (!node) return std::nullopt;
  if (auto op = node->as<ops::Constant>()) return op->value;
  const OpDef &def = node->def();
  if (def.traits.effect || def.traits.runtime_op || def.regions > 0 || def.gives_many ||
      def.binds_symbols())
    return std::nullopt;
  std::vector<Array> operands;
  for (const Tensor &operand : node->operands()) {
    const std::optional<Array> &value = lookup(operand, depth);
    if (!value) return std::nullopt;
    operands.push_back(*value);
  }
  if (!is_worth_computing(*node, x, operands)) return std::nullopt;
  try {
    if (!decomposes(*node)) return evaluate_primitive(*node, operands);
    std::optional<Array> value;
    with_scratch_block(
        *node, [&] { return decomposition_of(*node); },
        [&](const Block &block) { value = lookup(block.results()[0], depth); });
    return value;
  } catch (const Error &) {
    return std::nullopt; // It depends on a symbol, or is an error to report at run time.
  }
}

} // namespace sartor::tosa
