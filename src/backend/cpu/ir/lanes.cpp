// Operations across a vector's lanes that need LLVM's own ops.
#include "backend/cpu/ir/state.h"

namespace sartor::codegen::cpu {

namespace arith = mlir::arith;
namespace LLVM = mlir::LLVM;
namespace vector = mlir::vector;

Value permuted(const Value &x, const Value &picks) {
  mlir::ImplicitLocOpBuilder &builder = x.code->state->builder;
  // LLVM would select this instruction itself, but not after hoisting the picks out of a loop.
  if (const Target &target = code_of(x).target; !target.is_arm() && target.has_whole_vectors() &&
                                                dtype_size(x.dtype) == 4 &&
                                                x.lanes == target.lanes(x.dtype)) {
    Value floats = bit_cast(x, DType::float32);
    auto call = LLVM::CallIntrinsicOp::create(
        builder, unwrap(floats).getType(),
        builder.getStringAttr(x.lanes == 8 ? "llvm.x86.avx2.permps"
                                           : "llvm.x86.avx512.permvar.sf.512"),
        mlir::ValueRange{unwrap(floats), unwrap(convert(picks, DType::int32))});
    return bit_cast(wrap(x.code, call.getResult(0), DType::float32), x.dtype);
  }
  mlir::Value result = unwrap(x.code->number(0, x.dtype, picks.lanes));
  for (int64_t i = 0; i < picks.lanes; ++i) {
    mlir::Value picked = LLVM::ExtractElementOp::create(builder, unwrap(x), unwrap(lane(picks, i)));
    result = vector::InsertOp::create(builder, picked, result, i);
  }
  return wrap(x.code, result, x.dtype);
}

Value Code::any_lane(const Value &flags) {
  if (flags.lanes == 0) return flags;
  mlir::ImplicitLocOpBuilder &builder = state->builder;
  mlir::Type bits = builder.getIntegerType(flags.lanes);
  mlir::Value packed = LLVM::BitcastOp::create(builder, bits, unwrap(flags));
  mlir::Value zero = arith::ConstantOp::create(builder, builder.getIntegerAttr(bits, 0));
  return wrap(this, builder.createOrFold<arith::CmpIOp>(arith::CmpIPredicate::ne, packed, zero),
              DType::boolean);
}

} // namespace sartor::codegen::cpu
