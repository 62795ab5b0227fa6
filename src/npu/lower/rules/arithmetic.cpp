// Elementwise arithmetic. TOSA computes on 32-bit integers, so narrower integers are widened first.
#include "npu/lower/emitter.h"
#include "npu/lower/expansions.h"

namespace sartor::tosa {
namespace {

using Rule = EmitRules::mapped_type;
using Formula = std::function<ValueId(Emitter &, const ValueIds &)>;

/// `formula` takes floats, bools or int32.
Rule computing(const Formula &formula) {
  return [=](Emitter &e, const Node &node) {
    ValueIds x = e.broadcast_operands(node);
    for (ValueId &value : x) value = e.widened(value, node.operands()[0].dtype());
    return e.narrowed(formula(e, x), node.result().dtype());
  };
}

Formula as(Code code) {
  return [=](Emitter &e, const ValueIds &x) {
    return x.size() == 1 ? e.unary(code, x[0]) : e.binary(code, x[0], x[1]);
  };
}

Formula swapped(Code code) {
  return [=](Emitter &e, const ValueIds &x) { return e.binary(code, x[1], x[0]); };
}

/// For an operator that supports every integer width, and for which signedness does not matter.
Rule on_bits(Code code) {
  return [=](Emitter &e, const Node &node) { return as(code)(e, e.broadcast_operands(node)); };
}

/// Folds a per-channel constant into the bias operand of the convolution that produces `sums`.
std::optional<ValueId> with_bias(Emitter &e, const Tensor &sums, const Tensor &bias) {
  if (!has_one_use(sums) || sums.rank() == 0 || bias.rank() > sums.rank() ||
      !e.facts.constants.of(bias))
    return std::nullopt;
  int64_t channels = sums.dim(-1).value();
  std::optional<Operator> op = e.producer(e.of(sums));
  if (!op || !contains(def_of(op->code).type_names, "weight") ||
      e.shape(op->outputs[0]).back() != channels || e.shape(op->inputs[2]) != Ints{1} ||
      !e.module[op->inputs[2]].data || get_element<double>(*e.module[op->inputs[2]].data, 0) != 0 ||
      element_count(bias.shape()) != channels || (bias.rank() > 0 && bias.dim(-1) != channels))
    return std::nullopt;
  op->inputs[2] = e.of(bias, {channels});
  op->outputs = {e.module.add(e.module[op->outputs[0]])};
  e.add(*op);
  return op->outputs[0];
}

Emitted added(Emitter &e, const Node &node) {
  std::vector<Tensor> x = node.operands();
  for (size_t i : {0, 1})
    if (std::optional<ValueId> fused = with_bias(e, x[i], x[1 - i])) return *fused;
  return computing(as(Code::add))(e, node);
}

Rule extreme(Code code) {
  return [=](Emitter &e, const Node &node) -> Emitted {
    std::vector<Tensor> x = node.operands();
    DType dtype = x[0].dtype();
    for (size_t i : {0, 1})
      if (std::optional<double> bound = e.facts.constants.uniform(x[1 - i]);
          bound && !std::isnan(*bound) && x[i].shape() == node.result().shape() &&
          (is_float(dtype) || dtype == DType::int8 ||
           (dtype == DType::int16 && e.target.has("int16"))))
        return code == Code::maximum ? e.clamped(e.of(x[i]), *bound, infinity)
                                     : e.clamped(e.of(x[i]), -infinity, *bound);
    return computing(as(code))(e, node);
  };
}

ValueId reciprocal_of(Emitter &e, ValueId x) {
  if (std::optional<Array> data = e.module[x].data) {
    std::vector<double> values = get_elements<double>(*data);
    for (double &value : values) value = 1 / value;
    return e.module.add_constant(converted(Array::from(values, data->shape()), data->dtype()));
  }
  // A square root is the reciprocal of an RSQRT.
  std::optional<Operator> inner = e.producer(x);
  if (inner && inner->code == Code::reshape)
    return e.reshaped(reciprocal_of(e, inner->inputs[0]), e.shape(x));
  std::optional<Operator> root =
      inner && inner->code == Code::reciprocal ? e.producer(inner->inputs[0]) : std::nullopt;
  return root && root->code == Code::rsqrt ? root->outputs[0] : e.unary(Code::reciprocal, x);
}

ValueId quotient(Emitter &e, const ValueIds &x) {
  // The reciprocal of a float16 overflows or loses bits long before the quotient does.
  if (e.dtype(x[0]) == DType::float16) {
    ValueId dividend = e.cast(x[0], DType::float32);
    return quotient(e, {dividend, e.cast(x[1], DType::float32)});
  }
  // So does the reciprocal of a float32 at either end of its range, so such a divisor is scaled
  // towards 1 first.
  if (std::optional<Array> data = e.module[x[1]].data; data && data->size() == 1)
    if (auto divisor = get_element<double>(*data, 0);
        std::isnormal(divisor) && std::abs(std::ilogb(divisor)) > 125) {
      double factor = std::abs(divisor) > 1 ? 0x1p-32 : 0x1p32;
      ValueId dividend = e.binary(Code::mul, x[0], e.like(x[0], factor));
      return e.binary(Code::mul, dividend, e.like(x[0], 1 / (divisor * factor)));
    }
  ValueId factor = reciprocal_of(e, x[1]);
  const std::optional<Array> &dividend = e.module[x[0]].data;
  if (dividend && dividend->size() == 1 && get_element<double>(*dividend, 0) == 1) return factor;
  return e.binary(Code::mul, x[0], factor);
}

/// Keeps an integral quotient exact. Through a reciprocal, 41 / 41 is just below 1, and would round
/// down to 0.
ValueId whole_quotient(Emitter &e, const ValueIds &x) {
  ValueId near = e.cast(quotient(e, x), e.dtype(x[0]));
  ValueId whole = e.unary(Code::floor, e.binary(Code::add, near, e.like(near, 0.5)));
  return e.select(e.binary(Code::equal, e.binary(Code::mul, whole, x[1]), x[0]), whole, near);
}

/// Whether `x` is later rounded to an integer, possibly after ops that only move elements.
bool is_cut(const Tensor &x, int depth = 0) {
  constexpr int max_expansion_depth = 4;
  return std::ranges::any_of(users_of(x), [&](const Node &user) {
    if (picks_elements(user))
      return depth < max_expansion_depth && is_cut(user.result(), depth + 1);
    return user.is<ops::Floor>() || user.is<ops::Ceil>() ||
           (user.is<ops::Astype>() && is_integer(user.result().dtype()));
  });
}

Emitted divided(Emitter &e, const Node &node) {
  return computing(is_cut(node.result()) ? whole_quotient : quotient)(e, node);
}

ValueId root(Emitter &e, const ValueIds &x) {
  return e.unary(Code::reciprocal, e.unary(Code::rsqrt, x[0]));
}

Emitted raised(Emitter &e, const Node &node) {
  constexpr int max_multiplied = 16;
  auto op = ops::RealPower::read(node.args());
  std::optional<double> exponent = e.facts.constants.uniform(op.x2);
  if (!exponent || op.x1.shape() != node.result().shape() || *exponent != std::trunc(*exponent) ||
      *exponent == 0 || std::abs(*exponent) > max_multiplied)
    return e.expanded_one(node, [&] { return expand_power(op.x1, op.x2); });
  ValueId square = *exponent < 0 ? reciprocal_of(e, e.of(op.x1)) : e.of(op.x1);
  std::optional<ValueId> product;
  for (auto bits = static_cast<int>(std::abs(*exponent)); bits > 0; bits /= 2) {
    if (bits % 2 == 1) product = product ? e.binary(Code::mul, *product, square) : square;
    if (bits > 1) square = e.binary(Code::mul, square, square);
  }
  return *product;
}

/// CAST rounds ties to even, and floats too large for it are already integers.
ValueId rounded(Emitter &e, const ValueIds &x) {
  ValueId is_small = e.binary(Code::greater, e.like(x[0], 0x1p23), e.unary(Code::abs, x[0]));
  ValueId small = e.select(is_small, x[0], e.like(x[0], 0));
  return e.select(is_small, e.cast(e.cast(small, DType::int32), e.dtype(x[0])), x[0]);
}

ValueId remainder_of(Emitter &e, const ValueIds &x) {
  if (is_float(e.dtype(x[0])))
    throw Inexpressible{"integers, as TOSA has no exact remainder of floats",
                        to_text(e.dtype(x[0]))};
  return e.binary(Code::sub, x[0], e.binary(Code::mul, e.binary(Code::intdiv, x[0], x[1]), x[1]));
}

ValueId equality(Emitter &e, const ValueIds &x) {
  if (e.dtype(x[0]) != DType::boolean) return e.binary(Code::equal, x[0], x[1]);
  return e.unary(Code::logical_not, e.binary(Code::logical_xor, x[0], x[1]));
}

/// The reciprocal shows the sign of a zero.
ValueId sign_bit(Emitter &e, const ValueIds &x) {
  ValueId zero = e.like(x[0], 0);
  ValueId is_negative = e.binary(Code::greater, zero, x[0]);
  return e.binary(Code::logical_or, is_negative,
                  e.binary(Code::greater, zero, e.unary(Code::reciprocal, x[0])));
}

/// TOSA's shifts are undefined beyond 31 bits, where ours shift every bit out.
Rule shifting(Code code) {
  return [=](Emitter &e, const Node &node) {
    auto [lowest, highest] = e.facts.ranges.of(node.operands()[1]);
    return computing([&, lowest, highest](Emitter &, const ValueIds &x) {
      if (lowest >= 0 && highest <= 31) return e.binary(code, x[0], x[1]);
      ValueId distance = e.binary(Code::bitwise_and, x[1], e.like(x[1], 31));
      ValueId is_within = e.binary(Code::equal, distance, x[1]);
      if (code == Code::arithmetic_right_shift)
        return e.binary(code, x[0], e.select(is_within, distance, e.like(x[1], 31)));
      ValueId shifted = e.binary(code, x[0], distance);
      return e.select(is_within, shifted, e.like(x[0], 0));
    })(e, node);
  };
}

Emitted chosen(Emitter &e, const Node &node) {
  ValueIds x = e.broadcast_operands(node);
  if (!is_storage(e.dtype(x[1])) || !is_float(e.dtype(x[1]))) return e.select(x[0], x[1], x[2]);
  ValueId first = e.cast(x[1], DType::float16);
  return e.cast(e.select(x[0], first, e.cast(x[2], DType::float16)), e.dtype(x[1]));
}

} // namespace

EmitRules arithmetic_emitters() {
  using namespace ops;
  return {
      {&Abs::def, computing(as(Code::abs))},
      {&Add::def, added},
      {&Arctan2::def,
       [](Emitter &e, const Node &node) {
         return e.expanded_one(
             node, [&] { return expand_arctan2(node.operands()[0], node.operands()[1]); });
       }},
      {&BitwiseAnd::def, on_bits(Code::bitwise_and)},
      {&BitwiseNot::def, on_bits(Code::bitwise_not)},
      {&BitwiseOr::def, on_bits(Code::bitwise_or)},
      {&BitwiseXor::def, on_bits(Code::bitwise_xor)},
      {&Ceil::def, computing(as(Code::ceil))},
      {&Cos::def, computing(as(Code::cos))},
      {&Divide::def, divided},
      {&Equal::def, computing(equality)},
      {&Erf::def, computing(as(Code::erf))},
      {&Exp::def, computing(as(Code::exp))},
      {&Floor::def, computing(as(Code::floor))},
      {&Fmod::def, computing(remainder_of)},
      {&LeftShift::def, shifting(Code::logical_left_shift)},
      {&Less::def, computing(swapped(Code::greater))},
      {&LessEqual::def, computing(swapped(Code::greater_equal))},
      {&Log::def, computing(as(Code::log))},
      {&LogicalAnd::def, computing(as(Code::logical_and))},
      {&LogicalNot::def, computing(as(Code::logical_not))},
      {&LogicalOr::def, computing(as(Code::logical_or))},
      {&LogicalXor::def, computing(as(Code::logical_xor))},
      {&Maximum::def, extreme(Code::maximum)},
      {&Minimum::def, extreme(Code::minimum)},
      {&Multiply::def, computing(as(Code::mul))},
      {&Negative::def, computing(as(Code::negate))},
      {&RealPower::def, raised},
      {&RightShift::def, shifting(Code::arithmetic_right_shift)},
      {&Rint::def, computing(rounded)},
      {&Sigmoid::def, computing(as(Code::sigmoid))},
      {&Signbit::def, computing(sign_bit)},
      {&Sin::def, computing(as(Code::sin))},
      {&Sqrt::def, computing(root)},
      {&Subtract::def, computing(as(Code::sub))},
      {&Tanh::def, computing(as(Code::tanh))},
      {&TruncateDivide::def, computing(as(Code::intdiv))},
      {&Where::def, chosen},
  };
}

} // namespace sartor::tosa
