// The instruction-set features that a CPU target can have, and sets of them.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <string>
#include <vector>

namespace sartor::codegen::cpu {

enum class Feature : uint8_t {
  // Baselines. `avx2` stands for all of x86-64-v3, and `avx512` for all of x86-64-v4.
  avx2,
  avx512,
  neon,
  // Extensions.
  avx_vnni,
  avx512_vnni,
  dotprod,
  /// Arm's bfloat16 instructions.
  bf16,
  /// AMX-TILE, AMX-INT8 and AMX-BF16, with the conversions of AVX512-BF16.
  amx,
};

/// The name that packages store and `machine_has` takes.
std::string feature_name(Feature feature);

class Features {
public:
  constexpr Features() = default;
  constexpr Features(std::initializer_list<Feature> features) {
    for (Feature feature : features) add(feature);
  }

  constexpr void add(Feature feature) { bits_ |= bit(feature); }
  constexpr void add(Features other) { bits_ |= other.bits_; }
  constexpr bool has(Feature feature) const { return (bits_ & bit(feature)) != 0; }
  constexpr bool has_all(Features other) const { return (other.bits_ & ~bits_) == 0; }
  constexpr Features without(Features other) const {
    other.bits_ = bits_ & ~other.bits_;
    return other;
  }
  /// The `feature_name` of each member, in the order of the enum.
  std::vector<std::string> names() const;
  /// LLVM's attributes for a set of extensions, such as "+dotprod".
  std::vector<std::string> llvm_attributes() const;

private:
  static constexpr uint32_t bit(Feature feature) { return 1U << static_cast<unsigned>(feature); }

  uint32_t bits_ = 0;
};

} // namespace sartor::codegen::cpu
