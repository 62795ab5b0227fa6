#pragma once

#include "codegen/ir/state.h"
#include "cpu/code.h"
#include "cpu/ir/mlir.h"

namespace sartor::codegen::cpu {

using codegen::unwrap;

inline mlir::Value unwrap(const Pointer &pointer) {
  return mlir::Value::getFromOpaquePointer(pointer.handle);
}

inline mlir::Type pointer_type(const Code::State &state) {
  return mlir::LLVM::LLVMPointerType::get(state.builder.getContext());
}

} // namespace sartor::codegen::cpu
