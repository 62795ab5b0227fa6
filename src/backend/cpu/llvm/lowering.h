// Compiles one kernel from MLIR to an ELF object.
#pragma once

#include "backend/cpu/code.h"

namespace sartor::codegen::cpu {

/// Loads the dialects that CPU kernels and their lowering need, and makes the context thread-safe.
void prepare_for_lowering(const CodeContext &context);

/// Holds what one thread can reuse from kernel to kernel: LLVM's context and code generator.
class KernelLowering {
public:
  KernelLowering();
  KernelLowering(const KernelLowering &) = delete;
  KernelLowering &operator=(const KernelLowering &) = delete;
  ~KernelLowering();

  /// Returns the object's bytes. The context must have been through `prepare_for_lowering`.
  std::string compile(const Code &code);

private:
  struct State;
  std::unique_ptr<State> state_;
};

} // namespace sartor::codegen::cpu
