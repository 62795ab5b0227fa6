// Conversions from the CPU builder's handles to MLIR, for the files of this folder.
#pragma once

#include "backend/common/ir/state.h"
#include "backend/cpu/code.h"
#include "backend/cpu/ir/mlir.h"

namespace sartor::codegen::cpu {

using codegen::unwrap;

inline mlir::Value unwrap(const Pointer &pointer) {
  return mlir::Value::getFromOpaquePointer(pointer.handle);
}

inline mlir::Type pointer_type(const Code::State &state) {
  return mlir::LLVM::LLVMPointerType::get(state.builder.getContext());
}

inline bool is_innermost(mlir::scf::ForOp loop) {
  auto stop = [](mlir::scf::ForOp) { return mlir::WalkResult::interrupt(); };
  return !loop.getBody()->walk(stop).wasInterrupted();
}

} // namespace sartor::codegen::cpu
