#pragma once

#include "sartor/graph.h"
#include "sartor/program.h"

namespace sartor {

struct CompileOptions {
  /// 0 uses every CPU that the process's affinity mask and cgroup allow.
  int threads = 0;
  /// "cpu", "vulkan" for the best GPU, "vulkan:N", or "reference" for the plain interpreter.
  std::string device = "cpu";
  /// Pins symbols to values.
  std::map<std::string, int64_t> dims = {};
  /// Turns inputs into constants.
  NamedArrays constants = {};
  /// 0 turns off stitching and the rewrites that change rounding.
  int optimize = 1;
  /// The instruction set: "native", "x86-64-v3" (AVX2), "x86-64-v4" (AVX-512) or "aarch64". With
  /// "+vnni" after one of the first two, or "+dotprod" after the last, it has 8-bit dot products.
  std::string cpu = "native";
  /// Lets 3x3 convolutions take Winograd's algorithm where that is faster. It rounds differently.
  bool winograd = true;
  /// Several instruction sets in place of `cpu`, for a package. The best that is here runs.
  std::vector<std::string> cpus = {};
  /// Whether to look for the code in the cache on disk, and to leave it there.
  bool cache = true;
  /// By default $SARTOR_CACHE_DIR, or else "sartor" in the user's cache folder.
  std::filesystem::path cache_folder = {};
  /// The name of a delegate that is to run the regions of a partitioned graph; see delegate.h. By
  /// default they are compiled with the rest.
  std::string delegate = {};
  /// Lets a product of one row with 4-bit weights round that row to 8 bits, which is faster.
  bool quantize_activations = false;
  /// What code for a GPU may use: all that the device has, or for a package "portable" or
  /// "portable+matrices", which compile without one.
  std::string gpu = "native";
  /// False refuses a graph of which a GPU would leave a part to the CPU.
  bool cpu_fallback = true;
};

/// Compiles `graph`, and leaves it unchanged.
SARTOR_API Program compile(const Graph &graph, const CompileOptions &options = {});

} // namespace sartor
