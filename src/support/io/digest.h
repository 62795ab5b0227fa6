// XXH3, which finds damage and tells contents apart, and is no defence against forgery.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

namespace sartor {

uint64_t hash64(std::string_view bytes);

class Digest {
public:
  Digest();
  Digest(const Digest &) = delete;
  Digest &operator=(const Digest &) = delete;
  ~Digest();

  /// Bytes of a mapped file leave memory again once they are read.
  void add(std::string_view bytes);
  /// With its length, so that two fields cannot run into each other.
  void add_field(std::string_view bytes);
  void reset();

  uint64_t hash64() const;
  /// The 128-bit hash, in 32 hexadecimal digits.
  std::string hex() const;

private:
  struct State;
  std::unique_ptr<State> state_;
};

} // namespace sartor
