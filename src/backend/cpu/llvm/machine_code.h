// Links the kernels' machine code into one position-independent image.
#pragma once

#include "backend/cpu/isa/target.h"

namespace sartor::codegen::cpu {

struct LinkedImage {
  std::vector<std::byte> bytes;
  /// The byte offset of each object's kernel, in order.
  std::vector<int64_t> kernel_offsets;
};

/// Makes the image that the runtime's `KernelImage` loads. Throws on an undefined symbol that is
/// not one of `outside_calls`; see runtime/device/cpu/kernel_image.h.
LinkedImage link_kernels(const std::vector<std::string> &objects, const Target &target);

} // namespace sartor::codegen::cpu
