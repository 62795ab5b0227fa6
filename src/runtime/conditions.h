#pragma once

#include "runtime/inputs.h"

#include <set>

namespace sartor {

/// What a run's inputs must be like for one variant of a function to serve it.
struct Conditions {
  /// The default inputs that the run gives. It must leave out the others.
  std::set<std::string> overridden;
  /// By input; see `rank_of`.
  std::map<std::string, int64_t> ranks;
  std::map<std::string, Array> values;
  /// Sizes over the symbols of the variant's inputs.
  std::vector<std::pair<Dim, int64_t>> sizes;

  bool is_empty() const {
    return overridden.empty() && ranks.empty() && values.empty() && sizes.empty();
  }
  /// For example `"axes" = [0, 1] and "x" of rank 3`.
  std::string str() const;
};

constexpr int64_t mixed_ranks = -1;
/// 1 for a list or an optional that holds no tensor, since any rank serves it.
int64_t rank_of(const InputValue &value);

} // namespace sartor
