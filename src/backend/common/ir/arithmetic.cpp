#include "backend/common/ir/state.h"

#include "backend/common/conversions.h"
#include "support/dtype/element.h"
#include "support/shape/shape.h"

namespace sartor::codegen {
namespace {

namespace arith = mlir::arith;
namespace math = mlir::math;
namespace vector = mlir::vector;

mlir::ImplicitLocOpBuilder &builder_of(const Value &value) { return value.code->state->builder; }

/// Converts the operands to values of one type and lane count.
template <typename... Operands>
std::array<Value, sizeof...(Operands)> unify(const Operands &...operands) {
  Value model;
  for (const Operand *operand : {&operands...})
    if (operand->value && (!model || operand->value.lanes > model.lanes)) model = operand->value;
  return {(operands.value ? splat(operands.value, model.lanes)
                          : model.code->number(operands, model.dtype, model.lanes))...};
}

template <typename Op, typename... Arguments>
Value emit(const Value &model, DType dtype, const Arguments &...arguments) {
  return wrap(model.code, builder_of(model).createOrFold<Op>(arguments...), dtype);
}

template <typename FloatOp, typename SignedOp, typename UnsignedOp = SignedOp>
Value binary(const Operand &left, const Operand &right) {
  auto [a, b] = unify(left, right);
  if (is_float(a.dtype)) return emit<FloatOp>(a, a.dtype, unwrap(a), unwrap(b));
  if (is_signed_integer(a.dtype)) return emit<SignedOp>(a, a.dtype, unwrap(a), unwrap(b));
  return emit<UnsignedOp>(a, a.dtype, unwrap(a), unwrap(b));
}

template <typename Op>
Value bitwise(const Operand &left, const Operand &right) {
  return binary<Op, Op>(left, right);
}

Value compare(const Operand &left, const Operand &right, arith::CmpFPredicate on_floats,
              arith::CmpIPredicate on_signed, arith::CmpIPredicate on_unsigned) {
  auto [a, b] = unify(left, right);
  if (is_float(a.dtype))
    return emit<arith::CmpFOp>(a, DType::boolean, on_floats, unwrap(a), unwrap(b));
  return emit<arith::CmpIOp>(a, DType::boolean,
                             is_signed_integer(a.dtype) ? on_signed : on_unsigned, unwrap(a),
                             unwrap(b));
}

int64_t bit_width(DType dtype) { return dtype == DType::boolean ? 1 : dtype_size(dtype) * 8; }

/// MLIR's f16 type, with the lane count of `x`. Elsewhere a float16 is held as an integer.
mlir::Type half_type(const Value &x) {
  mlir::Type half = builder_of(x).getF16Type();
  return x.lanes == 0 ? half : mlir::VectorType::get({x.lanes}, half);
}

/// Saturating float-to-integer conversion. LLVM's own is scalarised on x86.
Value saturated(const Value &x, DType dtype) {
  auto bits = static_cast<int>(bit_width(dtype));
  bool is_signed = is_signed_integer(dtype);
  double end = std::ldexp(1.0, is_signed ? bits - 1 : bits);
  Value raised = max(is_signed ? -end : 0, x);
  if (bits < 32) {
    Value limited = select(is_nan(x), 0, min(end - 1, raised));
    mlir::Type whole = x.code->state->type(DType::int32, x.lanes);
    return convert(emit<arith::FPToSIOp>(x, DType::int32, whole, unwrap(limited)), dtype);
  }
  // The largest integer may not be representable as a float, so it is selected afterwards.
  mlir::Value limited = unwrap(select(x < end, raised, 0));
  mlir::Type type = x.code->state->type(dtype, x.lanes);
  Value whole = is_signed ? emit<arith::FPToSIOp>(x, dtype, type, limited)
                          : emit<arith::FPToUIOp>(x, dtype, type, limited);
  return select(end <= x, is_signed ? INT64_MAX >> (64 - bits) : -1, whole);
}

} // namespace

std::optional<int64_t> Value::known() const {
  llvm::APInt bits;
  if (lanes > 0 || !mlir::matchPattern(unwrap(*this), mlir::m_ConstantInt(&bits)))
    return std::nullopt;
  return is_signed_integer(dtype) ? bits.getSExtValue() : static_cast<int64_t>(bits.getZExtValue());
}

Value operator+(const Operand &a, const Operand &b) {
  return binary<arith::AddFOp, arith::AddIOp>(a, b);
}
Value operator-(const Operand &a, const Operand &b) {
  return binary<arith::SubFOp, arith::SubIOp>(a, b);
}
Value operator*(const Operand &a, const Operand &b) {
  return binary<arith::MulFOp, arith::MulIOp>(a, b);
}
Value operator/(const Operand &a, const Operand &b) {
  return binary<arith::DivFOp, arith::DivSIOp, arith::DivUIOp>(a, b);
}
Value operator%(const Operand &a, const Operand &b) {
  return binary<arith::RemFOp, arith::RemSIOp, arith::RemUIOp>(a, b);
}
Value operator&(const Operand &a, const Operand &b) { return bitwise<arith::AndIOp>(a, b); }
Value operator|(const Operand &a, const Operand &b) { return bitwise<arith::OrIOp>(a, b); }
Value operator<<(const Operand &a, const Operand &b) { return bitwise<arith::ShLIOp>(a, b); }

Value operator>>(const Operand &a, const Operand &b) {
  return binary<arith::ShRSIOp, arith::ShRSIOp, arith::ShRUIOp>(a, b);
}

Value operator<(const Operand &a, const Operand &b) {
  return compare(a, b, arith::CmpFPredicate::OLT, arith::CmpIPredicate::slt,
                 arith::CmpIPredicate::ult);
}
Value operator<=(const Operand &a, const Operand &b) {
  return compare(a, b, arith::CmpFPredicate::OLE, arith::CmpIPredicate::sle,
                 arith::CmpIPredicate::ule);
}
Value equal_to(const Operand &a, const Operand &b) {
  return compare(a, b, arith::CmpFPredicate::OEQ, arith::CmpIPredicate::eq,
                 arith::CmpIPredicate::eq);
}
Value is_within(const Value &index, const Value &size) {
  DType natural =
      index.dtype == DType::int32 && size.dtype == DType::int32 ? DType::uint32 : DType::uint64;
  Value left = convert(index, natural);
  return left < convert(size, natural);
}
Value is_nan(const Value &x) {
  return emit<arith::CmpFOp>(x, DType::boolean, arith::CmpFPredicate::UNO, unwrap(x), unwrap(x));
}

Value select(const Value &condition, const Operand &a, const Operand &b) {
  auto [yes, no] = unify(a, b);
  int lanes = std::max(condition.lanes, yes.lanes);
  return emit<arith::SelectOp>(yes, yes.dtype, unwrap(condition), unwrap(splat(yes, lanes)),
                               unwrap(splat(no, lanes)));
}

Value min(const Operand &a, const Operand &b) { return select(a < b, a, b); }
Value max(const Operand &a, const Operand &b) { return select(b < a, a, b); }

Value fma(const Operand &a, const Operand &b, const Operand &c) {
  auto [x, y, z] = unify(a, b, c);
  if (!is_float(x.dtype)) return x * y + z;
  if (x.lanes == 0) return emit<math::FmaOp>(x, x.dtype, unwrap(x), unwrap(y), unwrap(z));
  return emit<vector::FMAOp>(x, x.dtype, unwrap(x), unwrap(y), unwrap(z));
}

Value negated(const Value &x) {
  return is_float(x.dtype) ? emit<arith::NegFOp>(x, x.dtype, unwrap(x)) : 0 - x;
}

Value apply(Builtin builtin, const Value &x) {
  switch (builtin) {
  case Builtin::abs: return emit<math::AbsFOp>(x, x.dtype, unwrap(x));
  case Builtin::sqrt: return emit<math::SqrtOp>(x, x.dtype, unwrap(x));
  case Builtin::floor: return emit<math::FloorOp>(x, x.dtype, unwrap(x));
  case Builtin::rint: return emit<math::RoundEvenOp>(x, x.dtype, unwrap(x));
  case Builtin::ceil: return emit<math::CeilOp>(x, x.dtype, unwrap(x));
  }
  return {};
}

Value convert(const Value &x, DType dtype) {
  if (dtype == x.dtype) return x;
  if (!is_native(x.dtype)) return convert(decode(x), dtype);
  if (!is_native(dtype)) return encode(x, dtype);
  if (dtype == DType::boolean) return equal_to(equal_to(x, 0), false);
  mlir::Type type = x.code->state->type(dtype, x.lanes);
  bool widens = bit_width(dtype) > bit_width(x.dtype);
  bool is_signed = is_signed_integer(x.dtype);
  if (is_float(x.dtype) && is_float(dtype))
    return widens ? emit<arith::ExtFOp>(x, dtype, type, unwrap(x))
                  : emit<arith::TruncFOp>(x, dtype, type, unwrap(x));
  if (is_float(dtype))
    return is_signed ? emit<arith::SIToFPOp>(x, dtype, type, unwrap(x))
                     : emit<arith::UIToFPOp>(x, dtype, type, unwrap(x));
  if (is_float(x.dtype)) return saturated(x, dtype);
  if (bit_width(dtype) == bit_width(x.dtype)) return {x.code, x.handle, dtype, x.lanes};
  if (!widens) return emit<arith::TruncIOp>(x, dtype, type, unwrap(x));
  return is_signed ? emit<arith::ExtSIOp>(x, dtype, type, unwrap(x))
                   : emit<arith::ExtUIOp>(x, dtype, type, unwrap(x));
}

Value bit_cast(const Value &x, DType dtype) {
  if (x.dtype == DType::boolean) return bit_cast(convert(x, DType::uint8), dtype);
  if (dtype == DType::boolean) return convert(bit_cast(x, DType::uint8), dtype);
  return emit<arith::BitcastOp>(x, dtype, x.code->state->type(dtype, x.lanes), unwrap(x));
}

Value to_float16(const Value &x) {
  Value half = emit<arith::TruncFOp>(x, DType::float16, half_type(x), unwrap(x));
  return bit_cast(half, DType::float16);
}

Value from_float16(const Value &x) {
  Value half = emit<arith::BitcastOp>(x, DType::float16, half_type(x), unwrap(x));
  return emit<arith::ExtFOp>(x, DType::float32, x.code->state->type(DType::float32, x.lanes),
                             unwrap(half));
}

Value splat(const Value &x, int lanes) {
  if (x.lanes > 0 || lanes == 0) return x;
  return emit<vector::BroadcastOp>(x, x.dtype, x.code->state->type(x.dtype, lanes), unwrap(x));
}

Value shuffled(const Value &a, const Value &b, const std::vector<int64_t> &picks) {
  return emit<vector::ShuffleOp>(a, a.dtype, unwrap(a), unwrap(b), picks);
}

Value lane(const Value &x, int64_t number) {
  return wrap(x.code, vector::ExtractOp::create(builder_of(x), unwrap(x), number), x.dtype);
}

Value fold_lanes(const Value &x, const std::function<Value(Value, Value)> &combine) {
  if (x.lanes <= 1) return x.lanes == 0 ? x : lane(x, 0);
  auto half = [&](int64_t first) { return shuffled(x, x, axis_range(first, first + x.lanes / 2)); };
  Value low = half(0);
  return fold_lanes(combine(low, half(x.lanes / 2)), combine);
}

} // namespace sartor::codegen
