// A fusion group is a sequence of stitched regions (see region.h), its stages, that run as one
// kernel because they share rows or an operand. This file reads and builds the op, and has the
// matching that back ends share.
#pragma once

#include "backend/common/region.h"

namespace sartor::codegen {

/// A `fusion_group` op, or a stitched region or a runtime op as a group of one.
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
    joined_matmul,
    /// A matmul and the layer norm of its result, applied to each block of rows while that is in
    /// the cache.
    normed_matmul,
    /// Elementwise regions of one shape that compute the next values of variables, as an optimiser
    /// does for a weight and its moments. They share one pass over memory.
    joined_loop
  };

  FusionGroup(Kind kind, std::vector<Node> stages) : kind(kind), stages(std::move(stages)) {}
  /// Reads a `fusion_group` op. Any other node becomes the only stage.
  explicit FusionGroup(const Node &node);

  /// The op's `kind` attribute, which is also the kernel's name in a profile.
  std::string_view name() const;
  /// Whether intermediate results stay inside the kernel, so that only the last stage's is stored.
  bool holds_results() const { return kind == Kind::attention || kind == Kind::depth_first; }
  /// Moves the stages into a new `fusion_group` op. It takes the place of the last stage if the
  /// group `holds_results` or is a `joined_loop`, and otherwise of the first.
  void enclose() const;

  Kind kind = Kind::single;
  std::vector<Node> stages;
};

/// The tensors that a node reads. For a `fusion_group`, those that its stages read from outside.
std::vector<Tensor> inputs_of(const Node &node);
/// If `node` is a `fusion_group` op that yields its inner tensor `x`, the op's matching result.
/// Otherwise `x`.
Tensor outside_group(const Tensor &x, const Node &node);

/// The source locations of the ops that the group computes, each once.
std::vector<SourceLoc> source_locs_of(const FusionGroup &fusion_group);
/// Each stage's operands and its result.
std::vector<Tensor> tensors_of(const FusionGroup &fusion_group);
/// A structural key: groups with equal keys can share their generated kernels. It leaves out the
/// values of constants with more than one element.
std::vector<const void *> key_of(const FusionGroup &fusion_group);

/// An edge between regions: the consumer, and its block argument for the producer's result.
struct Link {
  Region reader;
  Tensor argument;
};
/// Whether a node is a stitched region that no fusion group has claimed yet.
using IsFree = std::function<bool(const Node &)>;
/// `reader` must be a user of the region's result. Empty unless it is free and has a non-empty
/// result, and `region` stores in row-major order.
std::optional<Link> link_between(const Region &region, const Node &reader, const IsFree &is_free);
/// `link_between` a region and its only user. Empty if the result does not have exactly one use.
std::optional<Link> link_from(const Region &region, const IsFree &is_free);

/// Whether `x`, a tensor inside the region, is a view of a constant.
bool is_constant_operand(const Region &region, const Tensor &x);
/// Whether a stitched op passes its operand `x` to elementwise ops alone, with no view between.
/// True if it has no such operand.
bool reads_only_elementwise(const Node &stitched, const Tensor &x);
/// Whether the region's only users of `x` are elementwise ops and `row_op`, `x` has the shape that
/// the region computes, and it has no fusion root other than `row_op`. That is an op along the last
/// axis, such as softmax, so each row of the result needs only the same row of `x`.
bool works_within_rows(const Region &region, const Tensor &x, const OpDef &row_op);
/// The stages of the attention whose first matmul is `region`, or none if the pattern does not
/// match.
std::vector<Node> attention_from(Region region, const IsFree &is_free);

} // namespace sartor::codegen
