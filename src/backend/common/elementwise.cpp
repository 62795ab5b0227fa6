#include "backend/common/elementwise.h"

#include "backend/common/vector_math.h"
#include "support/dtype/element.h"
#include "support/message.h"

#include <cmath>

namespace sartor::codegen {
namespace {

struct Site {
  const Node &node;
  const Values &x;
  const FailWhere &fail_where;

  /// Whether the second operand is a constant, such as ReLU's 0, and so needs no NaN test.
  bool has_constant_bound() const {
    std::optional<double> bound = float_scalar(node.operands()[1]);
    return bound && !std::isnan(*bound);
  }
};

Value absolute(const Site &s) {
  if (is_float(s.x[0].dtype)) return apply(Builtin::abs, s.x[0]);
  Value negative = negated(s.x[0]);
  return select(s.x[0] < 0, negative, s.x[0]);
}

/// A CPU divides integers one lane at a time. In floats of twice their width, the truncated
/// quotient is exact. LLVM turns a constant divisor into a multiplication, which is faster still.
Value divided(const Site &s, const Value &divisor) {
  const Value &x = s.x[0];
  if (std::max(x.lanes, divisor.lanes) == 0 || dtype_size(x.dtype) > 4 ||
      match<ops::Constant>(s.node.operands()[1]))
    return x / divisor;
  DType real = dtype_size(x.dtype) == 4 ? DType::float64 : DType::float32;
  Value dividend = convert(x, real);
  return convert(dividend / convert(divisor, real), x.dtype);
}

Value integer_quotient(const Site &s) {
  Value is_zero = equal_to(s.x[1], 0);
  s.fail_where(is_zero, s.x[1], {s.node.source_loc(), "the divisor must not be 0, got {}", 0});
  if (!is_signed_integer(s.x[0].dtype)) return divided(s, select(is_zero, 1, s.x[1]));
  // Dividing the lowest integer by -1 would trap.
  Value negates = equal_to(s.x[1], -1);
  Value quotient = divided(s, select(is_zero | negates, 1, s.x[1]));
  return select(negates, negated(s.x[0]), quotient);
}

Value modulo(const Site &s) {
  if (!is_float(s.x[0].dtype)) return s.x[0] - integer_quotient(s) * s.x[1];
  return s.x[0].code->call_outside(s.x[0].dtype == DType::float64 ? "fmod" : "fmodf", s.x);
}

Value raised(const Site &s) {
  std::optional<double> exponent = float_scalar(s.node.operands()[1]);
  std::optional<Value> simple = exponent ? simple_power(s.x[0], *exponent) : std::nullopt;
  return simple ? *simple : vector_power(s.x[0], s.x[1]);
}

/// In LLVM, a shift by the type's width or more has no defined result.
template <bool is_left>
Value shifted(const Site &s) {
  int64_t bits = dtype_size(s.x[0].dtype) * 8;
  Value fits = is_within(s.x[1], s.x[0].code->size(bits));
  Value distance = select(fits, s.x[1], bits - 1);
  Value moved = is_left ? s.x[0] << distance : s.x[0] >> distance;
  return !is_left && is_signed_integer(moved.dtype) ? moved : select(fits, moved, 0);
}

struct Emitter {
  const OpDef &def;
  int cost;
  Value (*emit)(const Site &);
};

const Emitter &emitter_for(const Node &node) {
  using namespace ops;
  using S = const Site &;
  static const Emitter emitters[] = {
      {Negative::def, 1, [](S s) { return negated(s.x[0]); }},
      {Abs::def, 1, absolute},
      {Sqrt::def, 16, [](S s) { return apply(Builtin::sqrt, s.x[0]); }},
      {Exp::def, 16, [](S s) { return vector_exp(s.x[0]); }},
      {Log::def, 28, [](S s) { return vector_log(s.x[0]); }},
      {Tanh::def, 24, [](S s) { return vector_tanh(s.x[0]); }},
      {Erf::def, 24, [](S s) { return vector_erf(s.x[0]); }},
      {Sin::def, 28, [](S s) { return vector_sin(s.x[0]); }},
      {Cos::def, 28, [](S s) { return vector_cos(s.x[0]); }},
      {Arctan2::def, 40, [](S s) { return vector_arctan2(s.x[0], s.x[1]); }},
      {Rint::def, 1, [](S s) { return apply(Builtin::rint, s.x[0]); }},
      {Fmod::def, 400, modulo},
      {BitwiseAnd::def, 1, [](S s) { return s.x[0] & s.x[1]; }},
      {BitwiseOr::def, 1, [](S s) { return s.x[0] | s.x[1]; }},
      {LeftShift::def, 4, shifted<true>},
      {RightShift::def, 4, shifted<false>},
      {Floor::def, 1, [](S s) { return apply(Builtin::floor, s.x[0]); }},
      {Ceil::def, 1, [](S s) { return apply(Builtin::ceil, s.x[0]); }},
      {Add::def, 1, [](S s) { return s.x[0] + s.x[1]; }},
      {Subtract::def, 1, [](S s) { return s.x[0] - s.x[1]; }},
      {Multiply::def, 1, [](S s) { return s.x[0] * s.x[1]; }},
      {Divide::def, 4, [](S s) { return s.x[0].code->careful_quotient(s.x[0], s.x[1]); }},
      {TruncateDivide::def, 200, integer_quotient},
      {RealPower::def, 100, raised},
      {Minimum::def, 1,
       [](S s) {
         return s.has_constant_bound() ? min(s.x[1], s.x[0]) : minimum_of(s.x[0], s.x[1]);
       }},
      {Maximum::def, 1,
       [](S s) {
         return s.has_constant_bound() ? max(s.x[1], s.x[0]) : maximum_of(s.x[0], s.x[1]);
       }},
      {Equal::def, 1, [](S s) { return equal_to(s.x[0], s.x[1]); }},
      {Less::def, 1, [](S s) { return s.x[0] < s.x[1]; }},
      {LessEqual::def, 1, [](S s) { return s.x[0] <= s.x[1]; }},
      {Where::def, 1, [](S s) { return select(s.x[0], s.x[1], s.x[2]); }},
      {Astype::def, 4, [](S s) { return convert(s.x[0], s.node.result().dtype()); }},
      {BitCast::def, 1, [](S s) { return bit_cast(s.x[0], s.node.result().dtype()); }},
  };
  for (const Emitter &emitter : emitters)
    if (&emitter.def == &node.def()) return emitter;
  fail("internal error: no kernel computes ", node.def().name);
}

} // namespace

Value emit_elementwise(const Node &node, const Values &operands, const FailWhere &fail_where) {
  return emitter_for(node).emit({node, operands, fail_where});
}

Value scalar_constant(Code &code, const Region &region, const Tensor &x) {
  auto constant = match<ops::Constant>(region.resolve(x).first);
  if (!constant || constant->value.size() != 1) return {};
  const Array &scalar = constant->value;
  Operand number = !is_native(scalar.dtype()) ? Operand(get_code(scalar, 0))
                   : is_float(scalar.dtype()) ? Operand(get_element<double>(scalar, 0))
                                              : Operand(get_element<int64_t>(scalar, 0));
  return code.number(number, scalar.dtype());
}

int elementwise_cost(const Node &node) {
  bool widens_integers = node.is<ops::Astype>() && is_integer(node.operands()[0].dtype()) &&
                         node.result().dtype() == DType::float32;
  return widens_integers ? 1 : emitter_for(node).cost;
}

} // namespace sartor::codegen
