#pragma once

#include "backend/cpu/isa/target.h"

namespace llvm {
class Module;
}

namespace sartor::codegen::cpu {

/// Runs a short list of LLVM's passes, since the code arrives finished, and then the back end.
std::string emit_object(llvm::Module &module, const Target &target);

} // namespace sartor::codegen::cpu
