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
  case Feature::bf16: return "bf16";
  case Feature::amx: return "amx";
  }
  fail("internal error: a CPU feature has no name");
}

std::vector<std::string> Features::names() const {
  std::vector<std::string> result;
  for (uint32_t rest = bits_; rest != 0; rest &= rest - 1)
    result.push_back(feature_name(static_cast<Feature>(std::countr_zero(rest))));
  return result;
}

std::vector<std::string> Features::llvm_attributes() const {
  std::vector<std::string> result;
  for (const std::string &name : without({Feature::amx}).names()) result.push_back("+" + name);
  if (has(Feature::amx))
    result.insert(result.end(), {"+amx-tile", "+amx-int8", "+amx-bf16", "+avx512bf16"});
  return result;
}

} // namespace sartor::codegen::cpu
