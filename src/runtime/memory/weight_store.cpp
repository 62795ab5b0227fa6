#include "runtime/memory/weight_store.h"

#include "support/platform/fork_safety.h"

namespace sartor {
namespace {

/// The size, and a hash of evenly spaced samples. Hashing all bytes would slow down every load.
WeakBytesTable::Key fingerprint_of(std::string_view bytes) {
  constexpr size_t sample_count = 32, sample_bytes = cache_line_bytes;
  std::array<char, sample_count * sample_bytes> samples;
  if (bytes.size() <= samples.size()) return {bytes.size(), hash64(bytes)};
  for (size_t i = 0; i < sample_count; ++i)
    bytes.copy(&samples[i * sample_bytes], sample_bytes,
               (bytes.size() - sample_bytes) * i / (sample_count - 1));
  return {bytes.size(), hash64({samples.data(), samples.size()})};
}

/// Never destroyed, since another thread may load a program while the process exits.
WeakBytesTable &weights_by_fingerprint() {
  static auto &table = *new WeakBytesTable;
  return table;
}

} // namespace

std::vector<SharedBytes> WeakBytesTable::find(const Key &key) const {
  std::vector<SharedBytes> live;
  std::scoped_lock lock(brief_mutex(this));
  for (auto [entry, end] = entries_.equal_range(key); entry != end; ++entry)
    if (std::shared_ptr<const void> owner = entry->second.owner.lock())
      live.push_back({entry->second.view, std::move(owner)});
  return live;
}

void WeakBytesTable::add(const Key &key, const SharedBytes &bytes) {
  std::scoped_lock lock(brief_mutex(this));
  if (entries_.size() >= sweep_size_) {
    std::erase_if(entries_, [](const auto &entry) { return entry.second.owner.expired(); });
    sweep_size_ = 2 * entries_.size() + 1;
  }
  entries_.emplace(key, Entry{bytes.view, bytes.owner});
}

std::optional<SharedBytes> find_weight(std::string_view bytes) {
  for (SharedBytes &known : weights_by_fingerprint().find(fingerprint_of(bytes)))
    if (known.view.data() == bytes.data() || known.view == bytes) return std::move(known);
  return std::nullopt;
}

SharedBytes intern_weight(SharedBytes bytes) {
  if (bytes.view.empty()) return bytes;
  if (std::optional<SharedBytes> known = find_weight(bytes.view)) return *known;
  weights_by_fingerprint().add(fingerprint_of(bytes.view), bytes);
  return bytes;
}

} // namespace sartor
