#include "npu/tosa/target.h"

#include "support/message.h"

namespace sartor::tosa {

Facts level_limits(std::string_view level) {
  if (level != "8k" && level != "none") fail("expected the level 8k or none, got ", quote(level));
  auto pick = [&](int64_t at_8k, int64_t at_none) { return level == "8k" ? at_8k : at_none; };
  return {{"MAX_RANK", pick(6, 32)},
          {"MAX_KERNEL", pick(8192, INT32_MAX)},
          {"MAX_STRIDE", pick(8192, INT32_MAX)},
          {"MAX_SCALE", pick(256, 2048)},
          {"MAX_LOG2_SIZE", pick(31, 63)},
          {"MAX_NESTING", pick(6, 256)},
          {"MAX_TENSOR_LIST_SIZE", pick(64, 256)}};
}

std::vector<std::string> all_profiles() { return {"pro_int", "pro_fp"}; }

std::vector<std::string> all_extensions() {
  return {"int16",    "int4",        "bf16",        "fp8e4m3",      "fp8e5m2", "fft",
          "variable", "controlflow", "doubleround", "inexactround", "dynamic"};
}

Target Target::unlimited() {
  std::vector<std::string> features = joined(all_profiles(), all_extensions());
  return {"TOSA", {features.begin(), features.end()}, level_limits("none")};
}

} // namespace sartor::tosa
