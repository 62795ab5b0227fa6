#pragma once

#include "sartor/dtype.h"

#include <string>

namespace sartor::cpu {

/// All that the generators know of a CPU. Tiles depend on this and on shapes alone.
struct Target {
  std::string name;
  /// What the runtime must find in the machine; see `machine_has`.
  std::string feature;
  int64_t vector_bytes;
  int64_t vector_registers;
  /// The smallest second-level cache that is common among such CPUs.
  int64_t cache_bytes;

  /// Narrow types take as many lanes as float32, since they mostly meet it.
  int lanes(DType dtype) const {
    return static_cast<int>(vector_bytes / std::max<int64_t>(dtype_size(dtype), 4));
  }
  bool has_mask_registers() const { return feature == "avx512"; }
  bool is_arm() const { return feature == "neon"; }
};

/// "native" is the widest that this machine runs.
Target find_target(const std::string &name);

} // namespace sartor::cpu
