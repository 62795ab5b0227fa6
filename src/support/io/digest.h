// XXH3 hashing, which detects corruption and tells contents apart. It is not cryptographic.
#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

namespace sartor {

using Hash128 = std::array<uint64_t, 2>;

uint64_t hash64(std::string_view bytes);
Hash128 hash128(std::string_view bytes);

/// Hashes bytes that arrive in pieces.
class Digest {
public:
  Digest();
  Digest(const Digest &) = delete;
  Digest &operator=(const Digest &) = delete;
  ~Digest();

  /// If the bytes belong to a mapped file, their pages are released after hashing.
  void add(std::string_view bytes);
  /// Also hashes the length, so that the boundaries between fields affect the hash.
  void add_field(std::string_view bytes);

  Hash128 hash128() const;
  /// The 128-bit hash, in 32 hexadecimal digits.
  std::string hex() const;

private:
  struct State;
  std::unique_ptr<State> state_;
};

} // namespace sartor
