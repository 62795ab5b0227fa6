#pragma once

#include "cpu/code.h"
#include "cpu/ir/mlir.h"

namespace sartor::cpu {

constexpr llvm::StringLiteral kernel_name = "kernel";

struct CodeContext::State {
  explicit State(const Target &target) : target(target) {}

  const Target &target;
  mlir::MLIRContext context{mlir::MLIRContext::Threading::DISABLED};
};

struct Code::State {
  explicit State(CodeContext::State &shared)
      : target(shared.target), builder(mlir::UnknownLoc::get(&shared.context), &shared.context),
        module(mlir::ModuleOp::create(builder.getLoc())) {}

  /// A scalar type for 0 lanes.
  mlir::Type type(DType dtype, int lanes = 0);
  mlir::Type pointer_type() { return mlir::LLVM::LLVMPointerType::get(builder.getContext()); }

  /// Runs `emit` at the start of the function, so that what it gives may be used anywhere.
  template <typename Emit>
  auto at_entry(Emit emit) {
    mlir::OpBuilder::InsertionGuard restore_position(builder);
    builder.setInsertionPoint(end_of_entry);
    return emit();
  }

  const Target &target;
  mlir::ImplicitLocOpBuilder builder;
  mlir::OwningOpRef<mlir::ModuleOp> module;
  mlir::LLVM::LLVMFuncOp function;
  mlir::Operation *end_of_entry = nullptr;
  llvm::DenseMap<mlir::Attribute, mlir::Value> constants;
  llvm::DenseMap<int, mlir::Value> buffers;
  Values sizes;
};

inline mlir::Value unwrap(const Value &value) {
  return mlir::Value::getFromOpaquePointer(value.handle);
}
inline mlir::Value unwrap(const Pointer &pointer) {
  return mlir::Value::getFromOpaquePointer(pointer.handle);
}

inline Value wrap(Code *code, mlir::Value value, DType dtype) {
  auto vector = mlir::dyn_cast<mlir::VectorType>(value.getType());
  return {code, value.getAsOpaquePointer(), dtype,
          vector ? static_cast<int>(vector.getNumElements()) : 0};
}

} // namespace sartor::cpu
