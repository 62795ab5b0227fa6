// Compiles kernels from MLIR to machine code, and links them into one position-independent image.
#pragma once

#include "backend/cpu/code.h"
#include "backend/cpu/isa/target.h"

namespace sartor::codegen::cpu {

/// Compiles the kernels in parallel, and returns an ELF object for each. Lowers each module in
/// place; the kernels cannot be reused.
std::vector<std::string> compile_kernels(const std::vector<std::unique_ptr<Code>> &kernels,
                                         const Target &target);

struct LinkedImage {
  std::vector<std::byte> bytes;
  std::vector<int64_t> kernel_offsets;
};

/// Any undefined symbol that is not among the runtime's outside calls is an error.
LinkedImage link_kernels(const std::vector<std::string> &objects, const Target &target);

} // namespace sartor::codegen::cpu
