// Compiles LLVM IR to an ELF object in memory.
#pragma once

#include "backend/cpu/isa/target.h"

namespace llvm {
class Module;
}

namespace sartor::codegen::cpu {

/// Runs LLVM's code generator, after only a short list of passes: the IR arrives already vectorised
/// and unrolled. Changes `module`, and returns the object's bytes.
std::string emit_object(llvm::Module &module, const Target &target);

} // namespace sartor::codegen::cpu
