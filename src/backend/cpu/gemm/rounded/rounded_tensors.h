// Finds the tensors that pass between two kernels as scaled int16; see block_scaling.h. The
// producer rounds such a tensor in its epilogue (rounded_output.h), so its float32 form never
// reaches memory, and the GEMM that reads it has nothing to pack.
#pragma once

#include "backend/common/fusion_group.h"
#include "backend/cpu/gemm/weights.h"

#include <unordered_map>
#include <unordered_set>

namespace sartor::codegen::cpu {

/// Whether the region multiplies by a float32 constant of whole numbers. Such a matmul selects,
/// counts or takes differences, and its results are expected to be exact.
bool has_integer_weights(const Node &stitched);

class RoundedTensors {
public:
  RoundedTensors() = default;
  /// A tensor qualifies if its only use is as the rows of an int16 GEMM with constant weights, and
  /// if a GEMM, a norm or an elementwise loop produces it.
  RoundedTensors(const Graph &graph, const Target &target) { search(body_of(graph), target); }

  /// The GEMM that reads a rounded tensor. Its weights give the balancing factors.
  struct Reader {
    Node stitched;
    Tensor constant;
    Weights weights;
  };
  /// Null unless the region's result is stored rounded.
  const Reader *reader_of(const Node &stitched) const;
  /// Whether the left operand of the region's contraction is stored rounded.
  bool is_reader(const Node &stitched) const { return readers_.contains(stitched.id()); }

private:
  void search(const Block &block, const Target &target);

  std::unordered_map<const void *, Reader> by_producer_;
  std::unordered_set<const void *> readers_;
};

} // namespace sartor::codegen::cpu
