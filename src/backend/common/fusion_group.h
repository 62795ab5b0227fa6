// A fusion group is a sequence of stitched regions, its stages, that run as one kernel because they
// share rows or an operand. This file has the type, and the matching that back ends share.
#pragma once

#include "backend/common/region.h"

#include <unordered_map>

namespace sartor::codegen {

struct FusionGroup {
  enum class Kind : uint8_t {
    /// One region on its own.
    single,
    /// A matmul, then softmax and elementwise stages on its rows, then a matmul of the result. Only
    /// one block of rows of the scores exists at a time.
    attention,
    /// Depth-first convolution fusion: a depthwise convolution or a pooling, with the convolution
    /// before it, the 1x1 convolution after it, or both. Only a few rows of the intermediate images
    /// exist at a time.
    depth_first,
    /// Matmuls of one shared operand with different weights.
    siblings,
    /// A matmul and the layer norm of its result, applied to each block of rows while that is in
    /// the cache.
    normed
  };

  /// Whether intermediate results stay inside the kernel, so that only the last stage's is stored.
  bool holds_results() const { return kind == Kind::attention || kind == Kind::depth_first; }

  Kind kind;
  std::vector<Node> stages;
};

/// Maps the node id of each grouped region to its group. The group runs in the place of one of its
/// regions; the other regions map to a group with no stages.
using FusionGroups = std::unordered_map<const void *, FusionGroup>;
/// Records the group at its last stage if it `holds_results`, and otherwise at its first.
void add_fusion_group(const FusionGroup &fusion_group, FusionGroups &fusion_groups);

/// The source locations of the ops that the group computes, joined for a label or a message.
std::string source_locs_of(const FusionGroup &fusion_group);
/// Each stage's operands and its result.
std::vector<Tensor> tensors_of(const FusionGroup &fusion_group);
/// A structural key: groups with equal keys can share their generated kernels.
std::vector<const void *> key_of(const FusionGroup &fusion_group);

/// An edge between regions: the consumer, and its block argument for the producer's result.
struct Link {
  Region reader;
  Tensor argument;
};
/// Whether a node is a stitched region that is not yet in a fusion group.
using IsFree = std::function<bool(const Node &)>;
/// Empty unless `reader` is free and has a non-empty result, and `region` stores in row-major
/// order.
std::optional<Link> link_between(const Region &region, const Node &reader, const IsFree &is_free);
/// `link_between` a region and its only user. Empty if the result does not have exactly one use.
std::optional<Link> link_from(const Region &region, const IsFree &is_free);

bool is_constant_operand(const Region &region, const Tensor &x);
/// Whether the region reads `x` only through elementwise ops and `row_op`, without broadcasting,
/// and has no fusion root other than `row_op`.
bool works_within_rows(const Region &region, const Tensor &x, const OpDef &row_op);
/// The stages of the attention whose first matmul is `region`, or none if the pattern does not
/// match.
std::vector<Node> attention_from(Region region, const IsFree &is_free);

} // namespace sartor::codegen
