// The graph that computes one decoded constant from the constants behind it.
#pragma once

#include "sartor/graph.h"

namespace sartor {

struct DecoderGraph {
  /// `x` must depend only on constants, through ops without regions.
  explicit DecoderGraph(const Tensor &x);

  /// It has an input for each source, and one output with the elements of `x`.
  Graph graph;
  /// The constants that are not small.
  std::vector<Array> sources;
  /// If positive, the first source and the result are cut into this many equal rows, and each row
  /// of the result comes from the same row of that source, as in a block format. The first input is
  /// then a matrix of any number of those rows, so weights can be decoded a part at a time.
  int64_t rows = 0;
};

} // namespace sartor
