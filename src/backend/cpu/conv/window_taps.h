// Which taps of a window lie inside the data.
#pragma once

#include "backend/common/position.h"
#include "passes/layout/windows.h"

namespace sartor::codegen::cpu {

/// The range [begin, end) of those taps, for a window whose first tap is at `window_start`.
inline std::pair<Value, Value> taps_inside(const WindowAxis &window, const Value &window_start) {
  codegen::Code &code = *window_start.code;
  if (!window.is_padded()) return {code.size(0), code.size(window.kernel)};
  auto taps_before = [&](const Dim &limit) {
    Value distance = max(code.size(limit) - window_start, 0);
    return min(split_index(distance + (window.dilation - 1), window.dilation).first, window.kernel);
  };
  Value begin = taps_before(0);
  return {begin, taps_before(window.input)};
}

} // namespace sartor::codegen::cpu
