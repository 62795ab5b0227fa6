// Sanitizers cannot see into generated code. With SARTOR_GUARD=start or end, a run instead puts
// that side of every buffer against a page that faults, and fills the buffer with NaN beforehand.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>

namespace sartor {

enum class GuardedSide : uint8_t { start, end };

std::optional<GuardedSide> requested_guard();
std::shared_ptr<std::byte> allocate_guarded(int64_t bytes, GuardedSide side);

} // namespace sartor
