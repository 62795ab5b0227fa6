#include "runtime/state/undo_log.h"

#include "support/platform/zero_pages.h"

#include <cstring>
#include <ranges>

namespace sartor {

UndoLog::~UndoLog() {
  for (const auto &entry : entries_ | std::views::reverse)
    if (entry.before.empty())
      std::memset(entry.place.data(), 0, entry.place.size());
    else
      std::memcpy(entry.place.data(), entry.before.data(), entry.place.size());
}

void UndoLog::preserve(std::span<std::byte> bytes) {
  if (bytes.empty()) return;
  bool is_zeros = holds_only_zeros(bytes);
  entries_.push_back(
      {bytes, RunVector<std::byte>(bytes.begin(), is_zeros ? bytes.begin() : bytes.end())});
}

} // namespace sartor
