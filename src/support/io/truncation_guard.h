// Turns the SIGBUS from reading a truncated, mapped file into a flag.
#pragma once

#include <string_view>

namespace sartor {

struct GuardedRange;

/// While a guard exists, a read of `mapping` beyond the end of its truncated file does not crash:
/// from then on, the whole mapping reads as zeros. The first guard installs a SIGBUS handler, which
/// passes all other faults to the previous handler.
class TruncationGuard {
public:
  explicit TruncationGuard(std::string_view mapping);
  TruncationGuard(const TruncationGuard &) = delete;
  TruncationGuard &operator=(const TruncationGuard &) = delete;
  ~TruncationGuard();

  /// Whether any read has hit a truncated page.
  bool has_faulted() const;

private:
  GuardedRange &range_;
};

} // namespace sartor
