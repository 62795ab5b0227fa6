// The process's store of packed weights (constants in the layouts that kernels read), which holds
// equal bytes once. Its entries belong to the executables that use them, and each is freed with the
// last of those.
#pragma once

#include "support/io/digest.h"
#include "support/platform/memory.h"

#include <map>
#include <optional>
#include <vector>

namespace sartor {

/// A thread-safe multimap of byte ranges that does not keep them alive.
class WeakBytesTable {
public:
  /// Any 128 bits, such as a hash, or an address and a size.
  using Key = Hash128;

  /// The live entries with this key.
  std::vector<SharedBytes> find(const Key &key) const;
  void add(const Key &key, const SharedBytes &bytes);

private:
  struct Entry {
    std::string_view view;
    std::weak_ptr<const void> owner;
  };

  std::multimap<Key, Entry> entries_;
  /// Expired entries are erased when the table reaches this size.
  size_t sweep_size_ = 0;
};

/// The store's entry with these bytes, if there is one.
std::optional<SharedBytes> find_weight(std::string_view bytes);
/// Returns the store's entry with the same bytes, or else makes `bytes` an entry and returns them.
/// Any program may come to use them, so they must never change: do not pass a mapped file.
SharedBytes intern_weight(SharedBytes bytes);

} // namespace sartor
