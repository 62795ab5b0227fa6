// Elementwise ops. Where ONNX leaves a case undefined, extra nodes reproduce Sartor's result.
#include "export/onnx/rules.h"

#include "support/dtype/element.h"

#include <numbers>

namespace sartor::onnx_out {
namespace {

using namespace ops;

/// The ONNX op of the same meaning, on the operands' carrier types.
Rule plain(const OpDef &def, const char *type) {
  return {def, nullptr, [=](Emitter &e, const Node &node) {
            bool is_logical = node.def().operands[0].elements == Elements::boolean;
            Values inputs;
            for (const Tensor &operand : node.operands())
              inputs.push_back(is_logical || operand.dtype() == DType::uint64 ? e(operand)
                                                                              : e.carried(operand));
            if (node.is<Equal>() || node.is<Less>() || node.is<LessEqual>())
              return Values{e.test(type, inputs)};
            return Values{e.cast(e.op(type, inputs), node.result().dtype())};
          }};
}

/// For a composite op whose float attributes have the same names in ONNX.
Rule activation(const OpDef &def, const char *type) {
  return {def, [](const Node &node) { return is_common_float(node.operands()[0]); },
          [=](Emitter &e, const Node &node) {
            Attributes attributes;
            for (size_t i = 0; const Attribute &value : node.args().attributes) {
              std::string name(node.def().attributes[i++].name);
              if (const auto *real = std::get_if<double>(&value))
                attributes.emplace_back(name, static_cast<float>(*real));
              else
                attributes.emplace_back(name, std::get<std::string>(value));
            }
            return Values{e.op(node.result().dtype(), type, e(node.operands()), attributes)};
          }};
}

Value saturated(Emitter &e, const Value &x, DType dtype) {
  auto number = [&](double value) { return e.number(value, DType::float64); };
  auto [lowest, highest] = value_range(dtype);
  bool is_exact = dtype_bits(dtype) < 64;
  Value wide = e.cast(e.cast(x, carrier_of(x.dtype)), DType::float64);
  wide = e.where(e.test("IsNaN", {wide}), number(0), wide);
  Value inside =
      e.op("Clip", {wide, number(lowest), number(is_exact ? highest : std::nextafter(highest, 0))});
  if (is_exact) return e.cast(e.cast(inside, carrier_of(dtype)), dtype);
  return e.where(e.test("Less", {wide, number(highest)}), e.cast(inside, dtype),
                 e.number(highest, dtype));
}

Value convert(Emitter &e, const Astype &op, const Node &) {
  if (is_float(op.x.dtype()) && is_integer(op.dtype)) return saturated(e, e(op.x), op.dtype);
  return e.cast(is_storage(op.x.dtype()) && op.x.dtype() != op.dtype ? e.carried(op.x) : e(op.x),
                op.dtype);
}

Value recast(Emitter &e, const BitCast &op, const Node &) {
  if (op.x.dtype() == op.dtype || (!is_float(op.x.dtype()) && !is_float(op.dtype)))
    return e.cast(e(op.x), op.dtype);
  e.need_opset(26);
  Value x = op.x.dtype() == DType::boolean ? e.cast(e(op.x), DType::uint8) : e(op.x);
  DType dtype = op.dtype == DType::boolean ? DType::uint8 : op.dtype;
  return e.cast(e.op(dtype, "BitCast", {x}, {{"to", static_cast<int64_t>(dtype)}}), op.dtype);
}

Value quotient(Emitter &e, const Tensor &x1, const Tensor &x2) {
  if (x1.dtype() == DType::uint64) return e.op("Div", {e(x1), e(x2)});
  Value a = e.carried(x1);
  Value b = e.carried(x2);
  auto fixed = match<Constant>(x2);
  if (a.dtype != x1.dtype() || (fixed && !contains(get_elements<int64_t>(fixed->value), -1)))
    return e.op("Div", {a, b});
  // The minimum value divided by -1 must wrap, where a processor would trap.
  Value negates = e.test("Equal", {b, e.number(-1, b.dtype)});
  Value result = e.op("Div", {a, e.where(negates, e.number(1, b.dtype), b)});
  return e.where(negates, e.op("Neg", {result}), result);
}

Value modulo(Emitter &e, const Fmod &op, const Node &) {
  if (is_float(op.x1.dtype())) return e.op("Mod", {e(op.x1), e(op.x2)}, {{"fmod", 1}});
  // ONNX Runtime's Mod with fmod=1 computes integers through float64.
  Value times = e.cast(quotient(e, op.x1, op.x2), carrier_of(op.x1.dtype()));
  return e.cast(e.op("Sub", {e.carried(op.x1), e.op("Mul", {times, e.carried(op.x2)})}),
                op.x1.dtype());
}

/// BitShift takes only unsigned types, and shift counts below the type's width.
Value shifted(Emitter &e, const Tensor &x1, const Tensor &x2, const std::string &direction) {
  Value x = e.cast(e(x1), DType::int64);
  Value count = e.cast(e(x2), DType::int64);
  bool keeps_sign = direction == "RIGHT" && is_signed_integer(x1.dtype());
  Value sign;
  if (keeps_sign) {
    sign = e.where(e.test("Less", {x, e.integer(0)}), e.integer(-1), e.integer(0));
    x = e.op("BitwiseXor", {x, sign});
  }
  Value within = e.op("BitwiseAnd", {count, e.integer(63)});
  Value moved = e.op("BitShift", {e.cast(x, DType::uint64), e.cast(within, DType::uint64)},
                     {{"direction", direction}});
  x = e.where(e.test("Equal", {count, within}), e.cast(moved, DType::int64), e.integer(0));
  return e.cast(keeps_sign ? e.op("BitwiseXor", {x, sign}) : x, x1.dtype());
}

Tensor angle(const Arctan2 &op) {
  auto is_negative = [](const Tensor &x) {
    Tensor below = less(x, 0);
    return logical_or(below, less(1 / x, 0));
  };
  Tensor height = abs(op.x1);
  Tensor width = abs(op.x2);
  Tensor tie = where(equal(height, 0), height, 1);
  Tensor ratio = height / width;
  Tensor acute = arctan(where(equal(height, width), tie, ratio));
  Tensor turned = std::numbers::pi - acute;
  Tensor upper = where(is_negative(op.x2), turned, acute);
  return upper * where(is_negative(op.x1), scalar_like(upper, -1), 1);
}

bool is_plain_bound(const Tensor &bound) {
  return !bound || (bound.rank() == 0 && !std::isnan(float_scalar(bound).value_or(NAN)));
}

std::vector<Rule> own_rules() {
  return {
      rule<Astype>(convert),
      rule<BitCast>(recast),
      rule<Fmod>(modulo),
      lowering<Arctan2>(angle),
      rule<Where>([](Emitter &e, const Where &op, auto &) {
        return e.where(e(op.condition), e(op.x), e(op.y));
      }),
      rule<Negative>([](Emitter &e, const Negative &op, auto &) {
        return e.cast(e.op("Neg", {e.carried(op.x)}), op.x.dtype());
      }),
      rule<TruncateDivide>([](Emitter &e, const TruncateDivide &op, auto &) {
        return e.cast(quotient(e, op.x1, op.x2), op.x1.dtype());
      }),
      rule<LeftShift>(
          [](Emitter &e, const LeftShift &op, auto &) { return shifted(e, op.x1, op.x2, "LEFT"); }),
      rule<RightShift>([](Emitter &e, const RightShift &op, auto &) {
        return shifted(e, op.x1, op.x2, "RIGHT");
      }),
      rule<Clip>(
          [](const Clip &op) {
            return is_common_float(op.x) && is_plain_bound(op.min) && is_plain_bound(op.max);
          },
          [](Emitter &e, const Clip &op, auto &) {
            // An omitted bound of Clip would default to the largest finite value.
            auto bound = [&](const Tensor &given, double none) {
              return given ? e(given) : e.number(none, op.x.dtype());
            };
            return e.op("Clip", {e(op.x), bound(op.min, -HUGE_VAL), bound(op.max, HUGE_VAL)});
          }),
  };
}

} // namespace

std::vector<Rule> elementwise_rules() {
  std::vector<Rule> rules = own_rules();
  using Table = std::initializer_list<std::pair<const OpDef &, const char *>>;
  for (auto [def, type] : Table{{Add::def, "Add"},
                                {Subtract::def, "Sub"},
                                {Multiply::def, "Mul"},
                                {Divide::def, "Div"},
                                {Abs::def, "Abs"},
                                {Sqrt::def, "Sqrt"},
                                {RealPower::def, "Pow"},
                                {Exp::def, "Exp"},
                                {Log::def, "Log"},
                                {Tanh::def, "Tanh"},
                                {Erf::def, "Erf"},
                                {Sin::def, "Sin"},
                                {Cos::def, "Cos"},
                                {Arctan::def, "Atan"},
                                {Floor::def, "Floor"},
                                {Ceil::def, "Ceil"},
                                {Rint::def, "Round"},
                                {BitwiseAnd::def, "BitwiseAnd"},
                                {BitwiseOr::def, "BitwiseOr"},
                                {BitwiseXor::def, "BitwiseXor"},
                                {BitwiseNot::def, "BitwiseNot"},
                                {Equal::def, "Equal"},
                                {LogicalNot::def, "Not"},
                                {LogicalAnd::def, "And"},
                                {LogicalOr::def, "Or"},
                                {LogicalXor::def, "Xor"},
                                {Less::def, "Less"},
                                {LessEqual::def, "LessOrEqual"},
                                {Minimum::def, "Min"},
                                {Maximum::def, "Max"}})
    rules.push_back(plain(def, type));
  for (auto [def, type] : Table{{Relu::def, "Relu"},
                                {Sigmoid::def, "Sigmoid"},
                                {Softplus::def, "Softplus"},
                                {Softsign::def, "Softsign"},
                                {Elu::def, "Elu"},
                                {LeakyRelu::def, "LeakyRelu"},
                                {HardSigmoid::def, "HardSigmoid"},
                                {HardSwish::def, "HardSwish"},
                                {Gelu::def, "Gelu"},
                                {Reciprocal::def, "Reciprocal"},
                                {Isnan::def, "IsNaN"},
                                {Isinf::def, "IsInf"},
                                {Tan::def, "Tan"},
                                {Arcsin::def, "Asin"},
                                {Arccos::def, "Acos"},
                                {Sinh::def, "Sinh"},
                                {Cosh::def, "Cosh"},
                                {Arcsinh::def, "Asinh"},
                                {Arccosh::def, "Acosh"},
                                {Arctanh::def, "Atanh"}})
    rules.push_back(activation(def, type));
  return rules;
}

} // namespace sartor::onnx_out
