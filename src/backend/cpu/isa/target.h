// The CPU targets: instruction set, vector registers and cache size.
#pragma once

#include "sartor/dtype.h"

#include <string>

namespace sartor::codegen::cpu {

/// Everything that the generators know about a CPU. Tiling depends only on this and on shapes.
struct Target {
  std::string name;
  /// The CPU feature that the runtime requires; see `machine_has`.
  std::string feature;
  /// LLVM's name for the instruction set.
  std::string llvm_cpu;
  int64_t vector_bytes;
  int64_t vector_registers;
  /// The smallest L2 cache that is common among such CPUs.
  int64_t cache_bytes;
  /// The maximum number of parts of K that GEMV interleaves; see `accumulate_tile_streamed`.
  int64_t weight_streams;
  /// Whether a GEMM tile prefetches the next tile's rows of data. With narrow vectors the K loop's
  /// iterations are short, and those rows would evict the ones in use.
  bool prefetches_rows;
  /// The extension for exact 8-bit dot products (VNNI or dotprod), as LLVM and `machine_has` name
  /// it; empty if there is none. A plan requires it only if a kernel uses it.
  std::string extension = {};

  /// Narrow types get as many lanes as float32, since they are mostly converted to or from it.
  int lanes(DType dtype) const {
    return static_cast<int>(vector_bytes / std::max<int64_t>(dtype_size(dtype), 4));
  }
  /// Whether a vector fits one register. False only for the test target, whose vectors LLVM splits.
  bool has_whole_vectors() const { return has_mask_registers() || vector_bytes <= 32; }
  bool has_mask_registers() const { return feature == "avx512"; }
  bool is_arm() const { return feature == "neon"; }
  /// Whether the target has dot products of four bytes (KR = 4), and the data type that they take.
  bool multiplies_bytes() const { return !is_arm() || !extension.empty(); }
  DType bytes() const { return is_arm() ? DType::int8 : DType::uint8; }
  /// Whether those dot products add pairs of products in int16, with saturation (pmaddubsw).
  bool saturates() const { return extension.empty(); }
  bool runs_here() const;
};

/// Looks a target up by name. "native" is the widest one that this machine runs.
Target find_target(const std::string &name);

} // namespace sartor::codegen::cpu
