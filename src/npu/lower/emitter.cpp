#include "npu/lower/emitter.h"

#include "graph/element_types.h"

namespace sartor::tosa {
namespace {

const EmitRules &all_rules() {
  static const EmitRules rules = [] {
    EmitRules all;
    for (EmitRules family :
         {arithmetic_emitters(), cast_emitters(), control_emitters(), moving_emitters(),
          contraction_emitters(), reducing_emitters(), window_emitters()})
      all.merge(family);
    return all;
  }();
  return rules;
}

bool is_narrowed(DType dtype) { return held_type(dtype) == DType::int32 && dtype != DType::int32; }

void expect_expressible(const Tensor &x) {
  if (!x.type().is_tensor())
    throw Inexpressible{"tensors, as TOSA has no lists or optionals", x.type().str()};
  if (!has_fixed_shape(x))
    throw Inexpressible{"sizes that do not depend on data", x.type().str(),
                        "keep the full size, and mask the unused part"};
  if (is_complex(x.dtype()))
    throw Inexpressible{"real numbers", x.type().str(),
                        "pass the real and imaginary parts separately"};
}

/// A scratch block may hold ops that its results do not need.
std::vector<Node> needed_nodes(const Block &block) {
  std::set<const void *> needed;
  for (const Tensor &result : block.results()) needed.insert(id_of(result));
  std::vector<Node> nodes, all = block.nodes();
  for (const Node &node : all | std::views::reverse) {
    if (node.regions().empty() && std::ranges::none_of(node.results(), [&](const Tensor &x) {
          return needed.contains(id_of(x));
        }))
      continue;
    if (!node.regions().empty()) return all;
    for (const Tensor &operand : node.operands()) needed.insert(id_of(operand));
    nodes.push_back(node);
  }
  std::ranges::reverse(nodes);
  return nodes;
}

} // namespace

DType held_type(DType dtype) {
  switch (dtype) {
  case DType::uint8: return DType::int8;
  case DType::uint16: return DType::int16;
  case DType::uint32:
  case DType::uint64:
  case DType::int64: return DType::int32;
  default: return dtype;
  }
}

Ints carrier_shape(const Tensor &x, const Target &target) {
  Ints shape = sizes_of(x);
  if (std::ssize(shape) > target.max_rank()) std::erase(shape, 1);
  while (std::ssize(shape) > target.max_rank()) {
    shape[1] *= shape[0];
    shape.erase(shape.begin());
  }
  return shape;
}

ValueId Emitter::declare(const Tensor &x, const Ints &shape) {
  return values_[id_of(x)] = module.add({held_type(x.dtype()), shape});
}

ValueId Emitter::of(const Tensor &x) {
  if (auto entry = values_.find(id_of(x)); entry != values_.end()) return entry->second;
  expect_expressible(x);
  std::optional<Array> value = facts.constants.of(x);
  if (!value) return declare(x, carrier_shape(x, target));
  DType held = held_type(x.dtype());
  // Convert through float64, so that a bound beyond int32 saturates.
  if (is_narrowed(x.dtype())) value = converted(*value, DType::float64);
  if (value->dtype() != held) value = converted(*value, held);
  return values_[id_of(x)] = module.add_constant(value->reshaped(carrier_shape(x, target)));
}

ValueIds Emitter::broadcast_operands(const Node &node) {
  std::vector<Tensor> operands = node.operands();
  Ints result = sizes_of(node.result());
  std::vector<Ints> shapes;
  std::optional<Ints> at_hand;
  bool is_plain = true;
  for (const Tensor &x : operands) {
    shapes.push_back(joined(Ints(result.size() - x.rank(), 1), sizes_of(x)));
    is_plain = is_plain && (shapes.back() == result || element_count(shapes.back()) == 1);
    if (shapes.back() == result && !at_hand && !facts.constants.of(x)) at_hand = shape(of(x));
  }
  if (is_plain && at_hand)
    for (Ints &own : shapes) own = own == result ? *at_hand : Ints(at_hand->size(), 1);
  // Adjacent axes can be merged if each operand broadcasts along both or along neither.
  for (int64_t axis = std::ssize(shapes[0]) - 1; axis > 0 && !fits(shapes[0]); --axis) {
    auto is_alike = [&](const Ints &own) { return (own[axis] == 1) == (own[axis - 1] == 1); };
    if (result[axis] != 1 && result[axis - 1] != 1 && !std::ranges::all_of(shapes, is_alike))
      continue;
    shapes.push_back(result);
    for (Ints &own : shapes) own[axis - 1] *= own[axis], own.erase(own.begin() + axis);
    result = shapes.back();
    shapes.pop_back();
  }
  ValueIds values;
  for (size_t i = 0; i < operands.size(); ++i) values.push_back(of(operands[i], shapes[i]));
  return values;
}

ValueId Emitter::widened(ValueId x, DType own) {
  if (!is_integer(own)) return x;
  if (own == DType::int48) return rescaled(x, DType::int32);
  if (module[x].data && !is_narrowed(own))
    return module.add_constant(converted(converted(*module[x].data, own), DType::int32));
  if (own == DType::uint8) x = rescaled(x, DType::int16, {.scale32 = true, .input_unsigned = true});
  x = cast(x, DType::int32);
  return own == DType::uint16 ? binary(Code::bitwise_and, x, like(x, UINT16_MAX)) : x;
}

ValueIds Emitter::expanded(const Node &node, const std::function<std::vector<Tensor>()> &build) {
  ValueIds results;
  with_scratch_block(node, build, [&](const Block &block) {
    for (const Node &inner : needed_nodes(block)) emit_or_throw(inner);
    for (size_t i = 0; const Tensor &x : block.results()) {
      results.push_back(of(x));
      for (IntegerRanges *ranges : {&facts.ranges, &facts.assumed_ranges})
        ranges->take_from(node.results()[i], x);
      ++i;
    }
  });
  return results;
}

ValueId Emitter::expanded_one(const Node &node, const std::function<Tensor()> &build) {
  return expanded(node, [&] { return std::vector{build()}; })[0];
}

ValueId Emitter::decomposed(const Node &node) {
  return expanded(node, [&] { return decomposition_of(node); })[0];
}

void Emitter::expect_narrow_values(const Node &node) {
  using namespace ops;
  IntegerRanges &ranges = facts.assumed_ranges;
  auto expect = [&](const Tensor &x, int margin) {
    if (!is_narrowed(x.dtype()) || ranges.fits_int32(x, margin) || ranges.only_wraps(x)) return;
    throw Inexpressible{message(x.dtype(), " values that are known to fit int32"),
                        message("values from ", ranges.of(x).lowest, " to ", ranges.of(x).highest),
                        std::string(narrowing_advice)};
  };
  auto saturates = [&](const Tensor &x) { return is_narrowed(x.dtype()) && ranges.saturates(x); };
  std::vector<Tensor> operands = node.operands();
  if (node.is<Less>() || node.is<LessEqual>() || node.is<Equal>()) {
    // One side of the comparison may saturate, provided that the other stays strictly inside int32.
    if (saturates(operands[0])) return expect(operands[1], 1);
    if (saturates(operands[1])) return expect(operands[0], 1);
  }
  if (!node.results().empty() && saturates(node.result())) return;
  bool clamps = node.is<Minimum>() || node.is<Maximum>();
  OpArgs args = node.args();
  for (size_t i = 0; i < args.operands.size(); ++i)
    for (const Tensor &x : args.operands[i])
      if (node.def().operands[i].elements != Elements::index && !(clamps && saturates(x)))
        expect(x, 0);
  // The ranges of these ops are checked on their expansions.
  if (node.is<PrefixScan>() || node.is<ScatterUpdate>() || node.is<Pool>() || node.is<Convolve>())
    return;
  for (const Tensor &x : node.results()) expect(x, 0);
}

void Emitter::emit_or_throw(const Node &node) {
  std::vector<Tensor> results = node.results();
  if (!results.empty() &&
      std::ranges::all_of(results, [&](const Tensor &x) { return bool(facts.constants.of(x)); }))
    return;
  for (const Tensor &x : joined(results, node.operands())) expect_expressible(x);
  if (node.is<ops::Bind>())
    throw Inexpressible{"sizes and bounds that do not depend on data", "ones that a run computes"};
  auto rule = all_rules().find(&node.def());
  if (rule == all_rules().end() && !node.def().traits.composite)
    throw Inexpressible{"an op that TOSA can express"};
  if (rule != all_rules().end()) expect_narrow_values(node);
  ValueIds values = rule != all_rules().end()
                        ? rule->second(*this, node)
                        : expanded(node, [&] { return decomposition_of(node); });
  for (size_t i = 0; i < results.size(); ++i) values_[id_of(results[i])] = values[i];
}

void Emitter::emit(const Node &node) {
  std::string outer = std::exchange(source_loc, node.source_loc().str());
  try {
    in_context(node.source_loc(), [&] { attempt([&] { emit_or_throw(node); }); });
  } catch (const Inexpressible &reason) {
    failures.push_back({"unsupported", node.source_loc().str(), "", "expected " + reason.rule, "",
                        reason.actual.empty() ? std::string(node.def().name) : reason.actual,
                        reason.advice.empty() ? default_advice : reason.advice});
  }
  source_loc = outer;
}

} // namespace sartor::tosa
