#include "runtime/memory/guard_pages.h"

#include "support/integer.h"
#include "support/platform/memory.h"

#include <cstdlib>
#include <sys/mman.h>
#include <unistd.h>

namespace sartor {

std::optional<GuardedSide> requested_guard() {
  const char *setting = std::getenv("SARTOR_GUARD");
  std::string_view side = setting ? setting : "";
  if (side.empty()) return std::nullopt;
  if (side != "start" && side != "end")
    fail("SARTOR_GUARD must be start or end, got ", quote(side));
  return side == "start" ? GuardedSide::start : GuardedSide::end;
}

std::shared_ptr<std::byte> allocate_guarded(int64_t bytes, GuardedSide side) {
  int64_t page = sysconf(_SC_PAGESIZE);
  int64_t usable = round_up(bytes, page);
  std::shared_ptr<std::byte> block = allocate_pages(usable + 2 * page);
  std::byte *first = block.get() + page;
  std::fill_n(first, usable, std::byte{0xff});
  if (mprotect(block.get(), page, PROT_NONE) != 0 || mprotect(first + usable, page, PROT_NONE) != 0)
    fail("cannot protect a guard page");
  return {block, side == GuardedSide::start ? first : first + usable - bytes};
}

} // namespace sartor
