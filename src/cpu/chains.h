// Stitched regions that run as one kernel, because they share rows or an operand.
#pragma once

#include "cpu/kernel.h"

namespace sartor::cpu {

struct Chain {
  enum class Kind : uint8_t {
    /// One region on its own.
    single,
    /// A matmul, softmax and pointwise stages on its rows, and a matmul of the result. Only one
    /// block of rows exists at a time.
    attention,
    /// A depthwise convolution or a pooling, with the convolution before it, the pointwise one
    /// after it, or both. Only a few rows of the images between them exist at a time.
    band,
    /// Matmuls of one operand with several weights.
    siblings,
    /// A matmul and the layer norm of its result, which takes each block of rows from the cache.
    normed
  };

  /// Whether only the last stage's result reaches memory.
  bool holds_results() const { return kind == Kind::attention || kind == Kind::band; }

  Kind kind;
  std::vector<Node> stages;
};

/// For each region that is in a chain: the chain if it runs in this region's place, and otherwise
/// one without stages.
using Chains = std::unordered_map<const void *, Chain>;
Chains find_chains(const Graph &graph, const Target &target);

/// Whether a window op works on each channel alone.
bool is_channelwise(const Node &anchor);

void generate_attention(std::span<Kernel> stages);
void generate_band(std::span<Kernel> stages);
void generate_normed_product(Kernel &product, Kernel &norm);

} // namespace sartor::cpu
