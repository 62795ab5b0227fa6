#pragma once

#include "sartor/dtype.h"

#include <string>

namespace sartor::codegen::cpu {

/// All that the generators know of a CPU. Tiles depend on this and on shapes alone.
struct Target {
  std::string name;
  /// What the runtime must find in the machine; see `machine_has`.
  std::string feature;
  /// LLVM's name for the instruction set.
  std::string llvm_cpu;
  int64_t vector_bytes;
  int64_t vector_registers;
  /// The smallest second-level cache that is common among such CPUs.
  int64_t cache_bytes;
  /// How many parts of a panel a lone tile of rows reads side by side.
  int64_t weight_streams;
  /// With narrow vectors a tile's turns are short, and the next rows would evict those in use.
  bool prefetches_rows;
  /// The instructions for exact 8-bit dot products, as LLVM and `machine_has` name them, if it has
  /// some. Only a plan that uses them needs them.
  std::string extension = {};

  /// Narrow types take as many lanes as float32, since they mostly meet it.
  int lanes(DType dtype) const {
    return static_cast<int>(vector_bytes / std::max<int64_t>(dtype_size(dtype), 4));
  }
  /// False where LLVM splits each vector, which only the target for tests asks of it.
  bool has_whole_vectors() const { return has_mask_registers() || vector_bytes <= 32; }
  bool has_mask_registers() const { return feature == "avx512"; }
  bool is_arm() const { return feature == "neon"; }
  /// Whether one step of a product can take four bytes, and which type of data those are.
  bool multiplies_bytes() const { return !is_arm() || !extension.empty(); }
  DType bytes() const { return is_arm() ? DType::int8 : DType::uint8; }
  /// Whether that step holds the sum of two products in 16 bits.
  bool saturates() const { return extension.empty(); }
  bool runs_here() const;
};

/// "native" is the widest that this machine runs.
Target find_target(const std::string &name);

} // namespace sartor::codegen::cpu
