// Compiles a graph into a program for the CPU or a GPU.
#pragma once

#include "sartor/graph.h"
#include "sartor/program.h"

namespace sartor {

struct CompileOptions {
  /// 0 gives one for each physical core that the process's affinity mask and cgroup allow.
  int threads = 0;
  /// "cpu", "vulkan" for the best GPU, "vulkan:N", or "reference" for the plain interpreter.
  std::string device = "cpu";
  /// Pins symbols to values.
  std::map<std::string, int64_t> dims = {};
  /// Turns inputs into constants.
  NamedArrays constants = {};
  /// 0 turns off stitching (op fusion) and the rewrites that change rounding.
  int optimize = 1;
  /// The instruction set: "native", "x86-64-v3" (AVX2), "x86-64-v4" (AVX-512) or "aarch64". With
  /// "+vnni" after one of the first two, or "+dotprod" after the last, it has 8-bit dot products.
  /// "aarch64+dotprod+bf16" and "x86-64-v4+vnni+amx" add matrix instructions. "native" never takes
  /// AMX.
  std::string cpu = "native";
  /// Lets 3x3 convolutions take Winograd's algorithm where that is faster. It rounds differently.
  bool winograd = true;
  /// Several instruction sets in place of `cpu`, for a package. The best one that the machine
  /// supports is run.
  std::vector<std::string> cpus = {};
  /// Whether to read and write the on-disk cache of compiled code.
  bool cache = true;
  /// By default $SARTOR_CACHE_DIR, or else "sartor" in the user's cache folder.
  std::filesystem::path cache_folder = {};
  /// The name of the delegate that runs the regions of a partitioned graph; see delegate.h. By
  /// default the regions are compiled with the rest of the graph.
  std::string delegate = {};
  /// Quantises activations to int8 in matmuls with 4-bit or 8-bit weights, which is faster. The
  /// "fast" precision implies it.
  bool quantize_activations = false;
  /// The GPU features that code may use: "native" for all that the device has, or for a package
  /// "portable" or "portable+matrices", which compile without a device.
  std::string gpu = "native";
  /// If false, compiling for a GPU fails if any part of the graph would have to run on the CPU.
  bool cpu_fallback = true;
  /// "exact" computes in the graph's own types. "fast" lets float32 matmuls, convolutions and
  /// attention round their operands to 16 bits; docs/precision.md states the error bound.
  std::string precision = "exact";
};

/// Compiles `graph`, and leaves it unchanged.
SARTOR_API Program compile(const Graph &graph, const CompileOptions &options = {});

} // namespace sartor
