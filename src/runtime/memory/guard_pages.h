// A debugging mode that catches out-of-bounds accesses by kernels, which sanitizers do not
// instrument. With SARTOR_GUARD=start or end, a run puts that side of every buffer against an
// inaccessible page, and first fills the buffer with NaN.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>

namespace sartor {

enum class GuardedSide : uint8_t { start, end };

/// Empty if SARTOR_GUARD is unset or empty. Throws on an unknown value.
std::optional<GuardedSide> requested_guard();
std::shared_ptr<std::byte> allocate_guarded(int64_t bytes, GuardedSide side);

} // namespace sartor
