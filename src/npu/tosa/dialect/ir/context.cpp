#include "npu/tosa/dialect/ir/context.h"

#include <mlir/Dialect/Func/IR/FuncOps.h>
#include <mlir/Dialect/Quant/IR/Quant.h>
#include <mlir/Dialect/Tosa/IR/TosaOpsDialect.h.inc>

namespace sartor::tosa {

DialectContext::DialectContext() : MLIRContext(Threading::DISABLED) {
  loadDialect<mlir::func::FuncDialect, mlir::quant::QuantDialect, mlir::tosa::TosaDialect>();
  printOpOnDiagnostic(false);
}

mlir::Type DialectContext::element_type(DType dtype) {
  if (is_signed_integer(dtype)) return mlir::IntegerType::get(this, dtype_bits(dtype));
  switch (dtype) {
  case DType::boolean: return mlir::IntegerType::get(this, 1);
  case DType::float16: return mlir::Float16Type::get(this);
  case DType::bfloat16: return mlir::BFloat16Type::get(this);
  case DType::float32: return mlir::Float32Type::get(this);
  case DType::float64: return mlir::Float64Type::get(this);
  case DType::float8_e4m3fn: return mlir::Float8E4M3FNType::get(this);
  case DType::float8_e5m2: return mlir::Float8E5M2Type::get(this);
  default: return {};
  }
}

mlir::Attribute DialectContext::mode(std::string_view attribute, std::string_view choice) {
  return mlir::parseAttribute(
      message("#tosa.", attribute == "mode" ? "resize_mode" : attribute, "<", choice, ">"), this);
}

std::string dialect_name(Code code) { return "tosa." + llvm::StringRef(def_of(code).name).lower(); }

} // namespace sartor::tosa
