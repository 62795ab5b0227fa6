#include "memory_watch.h"

#include "support/io/digest.h"
#include "support/platform/page_map.h"

#include <algorithm>
#include <sys/resource.h>
#include <unistd.h>

namespace sartor {
namespace {

uint64_t sampled_hash(std::string_view bytes) {
  if (bytes.size() <= MemoryWatch::max_hashed_bytes) return hash64(bytes);
  constexpr size_t samples = 4, sample_bytes = 64;
  uint64_t hash = 0;
  for (size_t i = 0; i < samples; ++i) {
    size_t start = (bytes.size() - sample_bytes) * i / (samples - 1);
    hash = hash * 31 + hash64(bytes.substr(start, sample_bytes));
  }
  return hash;
}

std::pair<int, int64_t> process_and_faults() {
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  return {getpid(), usage.ru_minflt + usage.ru_majflt};
}

} // namespace

MemoryWatch::MemoryWatch(std::vector<Region> regions)
    : regions_(std::move(regions)), is_copied_(regions_.size()) {
  for (const Region &region : regions_) {
    hashes_.push_back(sampled_hash(region.bytes));
    has_mapped_ = has_mapped_ || region.is_mapped;
  }
}

std::vector<size_t> MemoryWatch::changed(const std::vector<size_t> &moved) {
  // A scan takes 5 ms for each GB. No page is copied without a fault, but a sandbox may count none.
  if (has_mapped_ && (scanned_at_.second == 0 || scanned_at_ != process_and_faults()))
    scan_mapped_pages();
  std::vector<size_t> found;
  for (size_t i = 0; i < regions_.size(); ++i)
    if (is_copied_[i] || std::ranges::count(moved, i) > 0 ||
        sampled_hash(regions_[i].bytes) != hashes_[i])
      found.push_back(i);
  return found;
}

void MemoryWatch::scan_mapped_pages() {
  PageMap pages; // It takes a fault itself.
  scanned_at_ = process_and_faults();
  for (size_t i = 0; i < regions_.size(); ++i)
    if (regions_[i].is_mapped && !is_copied_[i])
      is_copied_[i] = !pages.is_unwritten(std::as_bytes(std::span(regions_[i].bytes)));
}

} // namespace sartor
