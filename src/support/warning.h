// Warnings for the user.
#pragma once

#include "support/message.h"

#include <cstdio>

namespace sartor {

/// Prints a one-line warning to standard error.
template <typename... Parts>
void warn(const Parts &...parts) {
  std::fputs(message("sartor: warning: ", parts..., "\n").c_str(), stderr);
}

} // namespace sartor
