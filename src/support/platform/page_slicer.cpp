#include "support/platform/page_slicer.h"

#include <atomic>
#include <sys/mman.h>
#include <vector>

namespace sartor {
namespace {

/// The unit in which memory is released: the largest base page size of x86-64 and AArch64.
constexpr uintptr_t granule_bytes = 64 << 10;

/// The number of the granule, counted from address 0, that holds this byte.
uintptr_t granule_at(const void *byte) { return reinterpret_cast<uintptr_t>(byte) / granule_bytes; }

} // namespace

struct PageSlicer::Block {
  explicit Block(SharedBytes given)
      : bytes(std::move(given)), first(granule_at(bytes.bytes())),
        slice_counts(granule_at(bytes.bytes() + bytes.view.size()) - first + 1) {
    // The block shares its outer granules with other memory, so they are never released.
    if (reinterpret_cast<uintptr_t>(bytes.view.data()) % granule_bytes != 0) ++slice_counts.front();
    ++slice_counts.back();
  }

  SharedBytes bytes;
  uintptr_t first;
  /// For each granule from `first`: how many slices overlap it.
  std::vector<std::atomic<uint32_t>> slice_counts;
  /// While this is true, a later slice may still need any granule.
  std::atomic<bool> has_slicer = true;
};

class PageSlicer::Slice {
public:
  /// `bytes` must not be empty.
  Slice(std::shared_ptr<Block> block, std::string_view bytes)
      : block_(std::move(block)), first_(granule_at(&bytes.front())),
        end_(granule_at(&bytes.back()) + 1) {
    for (uintptr_t granule = first_; granule < end_; ++granule) ++count(granule);
  }
  Slice(const Slice &) = delete;
  Slice &operator=(const Slice &) = delete;

  ~Slice() {
    bool may_release = !block_->has_slicer;
    uintptr_t unused_from = first_;
    for (uintptr_t granule = first_; granule < end_; ++granule) {
      if (--count(granule) == 0 && may_release) continue;
      release(unused_from, granule);
      unused_from = granule + 1;
    }
    release(unused_from, end_);
  }

private:
  std::atomic<uint32_t> &count(uintptr_t granule) const {
    return block_->slice_counts[granule - block_->first];
  }

  static void release(uintptr_t first, uintptr_t end) {
    if (first == end) return;
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    auto *start = reinterpret_cast<void *>(first * granule_bytes);
    madvise(start, (end - first) * granule_bytes, MADV_DONTNEED);
  }

  std::shared_ptr<Block> block_;
  uintptr_t first_, end_;
};

PageSlicer::PageSlicer(SharedBytes block) : block_(std::make_shared<Block>(std::move(block))) {}

PageSlicer::~PageSlicer() { block_->has_slicer = false; }

SharedBytes PageSlicer::slice(size_t offset, size_t size) const {
  std::string_view bytes = block_->bytes.view.substr(offset, size);
  if (bytes.empty()) return {bytes, block_};
  return {bytes, std::make_shared<Slice>(block_, bytes)};
}

} // namespace sartor
