// Progress output for the quantiser.
#pragma once

#include "support/message.h"

#include <cstdio>
#include <unistd.h>

namespace sartor::quantizer {

/// A status line on the standard error, if that is a terminal. The destructor erases it.
class ProgressLine {
public:
  ProgressLine() = default;
  ProgressLine(const ProgressLine &) = delete;
  ProgressLine &operator=(const ProgressLine &) = delete;
  ~ProgressLine() {
    if (is_terminal_) std::fputs(erase_line, stderr);
  }

  /// `index` counts from 0.
  void show(std::string_view task, size_t index, size_t count) const {
    show(message(task, " ", index + 1, "/", count));
  }
  void show(std::string_view task) const {
    if (is_terminal_) std::fputs(message(erase_line, task).c_str(), stderr);
  }

private:
  static constexpr const char *erase_line = "\r\033[K";

  bool is_terminal_ = isatty(STDERR_FILENO) != 0;
};

} // namespace sartor::quantizer
