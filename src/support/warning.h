#pragma once

#include "support/message.h"

#include <cstdio>

namespace sartor {

/// One line on the standard error.
template <typename... Parts>
void warn(const Parts &...parts) {
  std::fputs(message("sartor: warning: ", parts..., "\n").c_str(), stderr);
}

} // namespace sartor
