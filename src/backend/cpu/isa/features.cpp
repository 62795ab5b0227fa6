#include "backend/cpu/isa/features.h"

#include "support/message.h"

#include <bit>

namespace sartor::codegen::cpu {

std::string feature_name(Feature feature) {
  switch (feature) {
  case Feature::avx2: return "avx2";
  case Feature::avx512: return "avx512";
  case Feature::neon: return "neon";
  case Feature::avx_vnni: return "avxvnni";
  case Feature::avx512_vnni: return "avx512vnni";
  case Feature::dotprod: return "dotprod";
  }
  fail("internal error: a CPU feature has no name");
}

std::vector<std::string> Features::names() const {
  std::vector<std::string> result;
  for (uint32_t rest = bits_; rest != 0; rest &= rest - 1)
    result.push_back(feature_name(static_cast<Feature>(std::countr_zero(rest))));
  return result;
}

} // namespace sartor::codegen::cpu
