// Turns the SIGBUS from reading a truncated, mapped file into a flag.
#pragma once

#include <string_view>

namespace sartor {

struct GuardedRange;

/// While one lives, pages of `mapping` that the file no longer has read as zeros. The first guard
/// installs a SIGBUS handler, which passes all other faults on to the handler before it.
class TruncationGuard {
public:
  explicit TruncationGuard(std::string_view mapping);
  TruncationGuard(const TruncationGuard &) = delete;
  TruncationGuard &operator=(const TruncationGuard &) = delete;
  ~TruncationGuard();

  /// Whether some read has given such zeros.
  bool has_faulted() const;

private:
  GuardedRange &range_;
};

} // namespace sartor
