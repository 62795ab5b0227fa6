// Notices writes to the memory of frozen weights, at a cost that suits every call.
#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

namespace sartor {

class MemoryWatch {
public:
  /// A region up to this size is hashed whole, and a larger one only in a few places.
  static constexpr size_t max_hashed_bytes = 16 << 10;

  struct Region {
    std::string_view bytes;
    /// Whether it lies in a private mapping of a file. The first write to such a page copies it,
    /// which the page tables show.
    bool is_mapped;
  };

  explicit MemoryWatch(std::vector<Region> regions);

  /// The regions whose hashes have changed, and the mapped ones that differ from their files in any
  /// page. It also lists the `moved` ones, whose memory it does not read.
  std::vector<size_t> changed(const std::vector<size_t> &moved);

private:
  void scan_mapped_pages();

  std::vector<Region> regions_;
  std::vector<uint64_t> hashes_;
  bool has_mapped_ = false;
  std::vector<bool> is_copied_;
  /// The process and its page faults before the last scan.
  std::pair<int, int64_t> scanned_at_ = {};
};

} // namespace sartor
