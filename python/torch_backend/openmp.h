// Runs programs on PyTorch's OpenMP threads. Those spin for up to 200 ms after each of PyTorch's
// ops, so a second pool would have to share its cores with them.
#pragma once

#include <functional>
#include <optional>
#include <string>

namespace sartor {

class OpenMp {
public:
  /// The runtime that `library` links, if that is loaded and links one. GNU's, LLVM's and Intel's
  /// all have GNU's entry points.
  static std::optional<OpenMp> linked_by(const std::string &library);

  /// Calls `work` on this thread, in one parallel region of `threads` threads. The programs that it
  /// runs use those as their workers. Throws what `work` throws.
  void run(int threads, const std::function<void()> &work) const;

private:
  void (*parallel_)(void (*body)(void *), void *context, unsigned threads,
                    unsigned flags) = nullptr;
  int (*thread_number_)() = nullptr;
};

} // namespace sartor
