// A runtime op's access to memory: temporary arrays, and the elements of operands and results.
#pragma once

#include "runtime/memory/pool_allocator.h"
#include "support/integer.h"
#include "support/platform/memory.h"

#include <cstring>
#include <memory>

namespace sartor {

/// An uninitialised array from the run's allocator. It shares no cache line with another.
template <typename T>
class ScratchArray {
public:
  explicit ScratchArray(int64_t count) {
    size_t used = round_up(checked_multiply(count, sizeof(T)), cache_line_bytes);
    size_t bytes = used + cache_line_bytes;
    RunAllocator<std::byte> allocator;
    block_ = Block(allocator.allocate(bytes), {allocator, bytes});
    void *start = block_.get();
    data_ = static_cast<T *>(std::align(cache_line_bytes, used, start, bytes));
  }

  T *data() const { return data_; }
  T &operator[](int64_t index) const { return data_[index]; }

private:
  struct GiveBack {
    void operator()(std::byte *block) { allocator.deallocate(block, bytes); }
    RunAllocator<std::byte> allocator;
    size_t bytes;
  };
  using Block = std::unique_ptr<std::byte, GiveBack>;

  Block block_;
  T *data_;
};

/// Element `index` of an array of `T` that need not be aligned.
template <typename T>
T load_unaligned(const std::byte *array, int64_t index) {
  T value;
  std::memcpy(&value, array + index * sizeof(T), sizeof(T));
  return value;
}

template <typename T>
void store_unaligned(std::byte *array, int64_t index, T value) {
  std::memcpy(array + index * sizeof(T), &value, sizeof(T));
}

/// `Lanes` elements, with arithmetic on all at once. Both GCC and Clang have such types.
template <typename T, int Lanes>
struct Simd {
  // NOLINTNEXTLINE(modernize-use-using): GCC ignores the attribute on an alias in a template.
  typedef T Vector __attribute__((vector_size(Lanes * sizeof(T))));
};

} // namespace sartor
