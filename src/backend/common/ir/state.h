// The MLIR state behind `CodeContext` and `Code`, and conversions between `Value` and
// `mlir::Value`.
#pragma once

#include "backend/common/code.h"
#include "backend/common/ir/mlir.h"

namespace sartor::codegen {

struct CodeContext::State {
  mlir::MLIRContext context{mlir::MLIRContext::Threading::DISABLED};
};

struct Code::State {
  explicit State(CodeContext::State &shared)
      : builder(mlir::UnknownLoc::get(&shared.context), &shared.context),
        module(mlir::ModuleOp::create(builder.getLoc())) {}

  /// The MLIR vector type, or the scalar type if `lanes` is 0.
  mlir::Type type(DType dtype, int lanes = 0);

  /// Runs `emit` at the start of the function, so that its results dominate all uses.
  template <typename Emit>
  auto at_entry(Emit emit) {
    mlir::OpBuilder::InsertionGuard restore_position(builder);
    builder.setInsertionPoint(end_of_entry);
    return emit();
  }

  mlir::ImplicitLocOpBuilder builder;
  mlir::OwningOpRef<mlir::ModuleOp> module;
  /// The insertion point of `at_entry`, in the function's first block.
  mlir::Operation *end_of_entry = nullptr;
  /// The constants emitted so far, so that each exists once.
  llvm::DenseMap<mlir::Attribute, mlir::Value> constants;
  /// The loaded value of each of `Code::size_arguments`.
  Values sizes;
};

inline mlir::Value unwrap(const Value &value) {
  return mlir::Value::getFromOpaquePointer(value.handle);
}

/// `dtype` is needed since MLIR's integers have no sign, and also hold the non-native types.
inline Value wrap(Code *code, mlir::Value value, DType dtype) {
  auto vector = mlir::dyn_cast<mlir::VectorType>(value.getType());
  return {code, value.getAsOpaquePointer(), dtype,
          vector ? static_cast<int>(vector.getNumElements()) : 0};
}

} // namespace sartor::codegen
