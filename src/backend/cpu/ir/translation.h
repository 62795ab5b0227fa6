// Translates a kernel from MLIR to LLVM IR.
#pragma once

#include "backend/cpu/ir/mlir.h"

namespace llvm {
class LLVMContext;
class Module;
} // namespace llvm

namespace sartor::codegen::cpu {

/// Lets `context` translate the ops that the kernel builder emits. Call it once for each context.
void register_kernel_translation(mlir::MLIRContext &context);

/// Leaves `kernel` unchanged. Throws if it has an unknown op, or if the result is not valid IR.
std::unique_ptr<llvm::Module> translate_kernel(mlir::ModuleOp kernel, llvm::LLVMContext &context);

} // namespace sartor::codegen::cpu
