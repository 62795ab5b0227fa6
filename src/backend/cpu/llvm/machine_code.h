// Links the kernels' machine code into one position-independent image.
#pragma once

#include "backend/cpu/isa/target.h"
#include "support/shape/shape.h"

namespace sartor::codegen::cpu {

struct KernelEntry {
  /// The number of the object that holds the kernel's function.
  size_t object;
  /// Unless this is empty, the function gets its address as a sixth argument.
  Ints table = {};
};

struct LinkedImage {
  std::vector<std::byte> bytes;
  /// The byte offset of each entry point, in order.
  std::vector<int64_t> kernel_offsets;
};

/// Makes the image that the runtime's `KernelImage` loads. Throws on an undefined symbol that is
/// not one of `outside_calls`; see runtime/device/cpu/kernel_image.h.
LinkedImage link_kernels(const std::vector<std::string> &objects,
                         const std::vector<KernelEntry> &entries, const Target &target);

} // namespace sartor::codegen::cpu
