// Compiles LLVM IR to an ELF object in memory.
#pragma once

#include "backend/cpu/isa/target.h"

#include <map>
#include <memory>

namespace llvm {
class Module;
}

namespace sartor::codegen::cpu {

/// Keeps LLVM's code generator from one kernel to the next. It is for one thread at a time.
class ObjectEmitter {
public:
  /// Runs LLVM's code generator, after only a short list of passes: the IR arrives already
  /// vectorised and unrolled. Changes `module`, and returns the object's bytes.
  std::string emit(llvm::Module &module, const Target &target);

private:
  struct CodeGenerator;
  /// By LLVM's names for the CPU and its features.
  std::map<std::string, std::shared_ptr<CodeGenerator>> generators_;
};

} // namespace sartor::codegen::cpu
