// Memory that starts as zeros, and costs only the pages that are written. It holds variables that a
// program fills little by little, such as a key/value cache with room for a long context.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>

namespace sartor {

/// A smaller block is not worth a mapping of its own.
constexpr int64_t min_sparse_bytes = 64 << 10;

/// `bytes` must not be empty.
bool holds_only_zeros(std::span<const std::byte> bytes);

/// Read-only zeros, which take no memory and last as long as the process.
std::shared_ptr<std::byte> shared_zeros(int64_t bytes);
/// Whether these are all the bytes of a result of `shared_zeros`. It reads none of them.
bool is_shared_zeros(std::span<const std::byte> bytes);

/// Writable zeros in small pages. They may exceed the machine's memory, since a page takes none
/// until it is written. Throws if the system refuses the address space.
std::shared_ptr<std::byte> reserve_zeros(int64_t bytes);
/// Whether these are all the bytes of a result of `shared_zeros` or `reserve_zeros`.
bool is_sparse(std::span<const std::byte> bytes);

/// Visits in order each longest run of pages that are not all zeros. Pages count from the first
/// byte, and the last may be short. Of sparse memory, it reads only the pages that are in use.
void for_each_nonzero_run(std::span<const std::byte> bytes,
                          const std::function<void(int64_t offset, int64_t size)> &visit);
/// Whether there are `min_sparse_bytes` or more, and over half of their pages are all zeros.
bool is_mostly_zeros(std::span<const std::byte> bytes);
/// A writable copy from `reserve_zeros`, in which only the pages that are not all zeros are
/// written.
std::shared_ptr<std::byte> sparse_copy(std::span<const std::byte> bytes);

} // namespace sartor
