#include "backend/common/plan/background_packing.h"

#include "support/phase_timer.h"
#include "support/platform/heap_trimmer.h"
#include "support/platform/page_map.h"

#include <link.h>
#include <sys/mman.h>

namespace sartor::codegen {
namespace {

/// Waiting costs about 10 ms, which is worth it only for a model that was quantised to be small.
constexpr int64_t min_quantized_bytes = 8 << 20;
/// About what the compiler holds for a large graph: 40 MB of code, and its heap.
constexpr int64_t max_held_back_bytes = 128 << 20;

/// Unmaps the pages that can be read from their file again. That spares any that a debugger has
/// patched, or that a loader has copied to huge pages.
void release_clean_pages(std::byte *start, int64_t bytes) {
  PageMap pages;
  int64_t step = system_page_bytes();
  std::byte *first = start + -reinterpret_cast<uintptr_t>(start) % step, *end = start + bytes;
  for (std::byte *page = first; first + step <= end; page += step) {
    if (page + step <= end && pages.is_clean(page)) continue;
    if (first < page) madvise(first, page - first, MADV_DONTNEED);
    first = page + step;
  }
}

/// Releases the code and the read-only data of the library that holds the compiler, and LLVM with
/// it. They stay in the page cache, and come back when they are next used.
void release_compiler_code() {
  auto find_own = [](dl_phdr_info *library, size_t, void *found) {
    auto code = reinterpret_cast<uintptr_t>(&release_clean_pages) - library->dlpi_addr;
    for (const auto &segment : std::span(library->dlpi_phdr, library->dlpi_phnum))
      if (segment.p_type == PT_LOAD && code - segment.p_vaddr < segment.p_memsz)
        return *static_cast<dl_phdr_info *>(found) = *library, 1;
    return 0;
  };
  dl_phdr_info own{};
  dl_iterate_phdr(find_own, &own);
  for (const auto &segment : std::span(own.dlpi_phdr, own.dlpi_phnum))
    if (segment.p_type == PT_LOAD && (segment.p_flags & PF_W) == 0)
      // NOLINTNEXTLINE(performance-no-int-to-ptr)
      release_clean_pages(reinterpret_cast<std::byte *>(own.dlpi_addr + segment.p_vaddr),
                          static_cast<int64_t>(segment.p_filesz));
}

} // namespace

BackgroundPacking::BackgroundPacking(const ConstantPacker &packer)
    : holds_back_(packer.quantized_bytes() >= min_quantized_bytes) {
  auto pack = [this, &packer, log = PhaseLog::current()] {
    PhaseTimer timer("pack-weights", log);
    return packer.pack([&](int64_t unwritten) {
      if (holds_back_ && unwritten < max_held_back_bytes) has_room_.wait(false);
    });
  };
  result_ = std::async(std::launch::async | std::launch::deferred, pack);
}

BackgroundPacking::~BackgroundPacking() { resume(); }

void BackgroundPacking::resume() {
  has_room_ = true;
  has_room_.notify_one();
}

PackedConstants BackgroundPacking::finish() {
  if (holds_back_) {
    trim_heap();
    release_compiler_code();
  }
  resume();
  return result_.get();
}

} // namespace sartor::codegen
