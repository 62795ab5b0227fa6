// Stitched regions that run as one kernel, because they share rows or an operand.
#pragma once

#include "backend/common/region.h"

#include <unordered_map>

namespace sartor::codegen {

struct FusionGroup {
  enum class Kind : uint8_t {
    /// One region on its own.
    single,
    /// A matmul, softmax and pointwise stages on its rows, and a matmul of the result. Only one
    /// block of rows exists at a time.
    attention,
    /// A depthwise convolution or a pooling, with the convolution before it, the pointwise one
    /// after it, or both. Only a few rows of the images between them exist at a time.
    depth_first,
    /// Matmuls of one operand with several weights.
    siblings,
    /// A matmul and the layer norm of its result, which takes each block of rows from the cache.
    normed
  };

  /// Whether only the last stage's result reaches memory.
  bool holds_results() const { return kind == Kind::attention || kind == Kind::depth_first; }

  Kind kind;
  std::vector<Node> stages;
};

/// For each region that is in a chain: the chain if it runs in this region's place, and otherwise
/// one without stages.
using FusionGroups = std::unordered_map<const void *, FusionGroup>;
/// Notes it there.
void add_fusion_group(const FusionGroup &fusion_group, FusionGroups &fusion_groups);

/// The source nodes that the chain computes.
std::string source_locs_of(const FusionGroup &fusion_group);
/// Each stage's operands and its result.
std::vector<Tensor> tensors_of(const FusionGroup &fusion_group);
/// Equal for two chains that one kernel serves.
std::vector<const void *> key_of(const FusionGroup &fusion_group);

/// A region's result, as a region that reads it sees it.
struct Link {
  Region reader;
  Tensor argument;
};
/// Whether a node is a region that may yet join a chain.
using IsFree = std::function<bool(const Node &)>;
std::optional<Link> link_between(const Region &region, const Node &reader, const IsFree &is_free);
/// To its only reader.
std::optional<Link> link_from(const Region &region, const IsFree &is_free);

bool is_constant_operand(const Region &region, const Tensor &x);
/// Whether a region reads `x` only at the position that it computes, and has no core but `row_op`.
bool works_within_rows(const Region &region, const Tensor &x, const OpDef &row_op);
/// The stages of the attention that starts there, if any.
std::vector<Node> attention_from(Region region, const IsFree &is_free);

} // namespace sartor::codegen
