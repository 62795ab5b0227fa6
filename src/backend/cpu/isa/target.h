// The CPU targets: instruction set, vector registers and cache size.
#pragma once

#include "backend/cpu/isa/features.h"
#include "sartor/dtype.h"

#include <string>

namespace sartor::codegen::cpu {

/// Everything that the generators know about a CPU. Tiling depends only on this and on shapes.
struct Target {
  std::string name;
  Features features;
  /// LLVM's name for the instruction set.
  std::string llvm_cpu;
  int64_t vector_bytes;
  int64_t vector_registers;
  /// The smallest L2 cache that is common among such CPUs, and not the host's own.
  int64_t cache_bytes;
  /// The most parts of K that a GEMM with few rows reads at once, as separate streams from memory;
  /// see `accumulate_tile_streamed` in gemm/register_tile.h.
  int64_t weight_streams;
  /// Whether a GEMM's register tile prefetches the next tile's rows of the left operand. With
  /// narrow vectors the K loop's iterations are short, and those rows would evict the ones in use.
  bool prefetches_rows;
  /// For tests: AMX's instructions are emitted as plain loops.
  bool emulates_amx = false;

  /// The feature that every plan for this target requires.
  Feature baseline() const {
    return is_arm() ? Feature::neon : has_mask_registers() ? Feature::avx512 : Feature::avx2;
  }
  /// The optional features. A plan requires one only if a kernel uses it.
  Features extensions() const {
    return features.without({Feature::avx2, Feature::avx512, Feature::neon});
  }

  /// The elements in one vector. Narrow types get as many as float32, since they are mostly
  /// converted to or from it.
  int lanes(DType dtype) const {
    return static_cast<int>(vector_bytes / std::max<int64_t>(dtype_size(dtype), 4));
  }
  /// Whether a vector fits one register. False only for the test targets, whose vectors LLVM
  /// splits.
  bool has_whole_vectors() const { return has_mask_registers() || vector_bytes <= 32; }
  bool has_mask_registers() const { return features.has(Feature::avx512); }
  bool is_arm() const { return features.has(Feature::neon); }
  /// The type of 8-bit activations that the architecture's dot products take.
  DType bytes() const { return is_arm() ? DType::int8 : DType::uint8; }
  /// Whether this machine has all the target's features.
  bool runs_here() const;
};

/// `name` is "x86-64-v3" or "x86-64-v4", optionally with "+vnni"; "aarch64", optionally with
/// "+dotprod"; or "native", the widest target that this machine runs, with its extensions. Tests
/// also use "test:avx512-tiles". Throws on any other name.
Target find_target(const std::string &name);

} // namespace sartor::codegen::cpu
