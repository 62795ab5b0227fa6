#include "import/common/gguf_blocks.h"

#include "support/integer.h"
#include "support/message.h"

namespace sartor {

std::span<const GgufBlock> gguf_blocks() {
  static constexpr GgufBlock blocks[] = {
      {"gguf:q1_0", 41, 128, 18},  {"gguf:q2_0", 42, 64, 18},     {"gguf:q4_0", 2, 32, 18},
      {"gguf:q4_1", 3, 32, 20},    {"gguf:q5_0", 6, 32, 22},      {"gguf:q5_1", 7, 32, 24},
      {"gguf:q8_0", 8, 32, 34},    {"gguf:q8_1", 9, 32, 36},      {"gguf:q2_k", 10, 256, 84},
      {"gguf:q3_k", 11, 256, 110}, {"gguf:q4_k", 12, 256, 144},   {"gguf:q5_k", 13, 256, 176},
      {"gguf:q6_k", 14, 256, 210}, {"gguf:q8_k", 15, 256, 292},   {"gguf:iq1_s", 19, 256, 50},
      {"gguf:iq1_m", 29, 256, 56}, {"gguf:iq2_xxs", 16, 256, 66}, {"gguf:iq2_xs", 17, 256, 74},
      {"gguf:iq2_s", 22, 256, 82}, {"gguf:iq3_xxs", 18, 256, 98}, {"gguf:iq3_s", 21, 256, 110},
      {"gguf:iq4_nl", 20, 32, 18}, {"gguf:iq4_xs", 23, 256, 136}, {"gguf:tq1_0", 34, 256, 54},
      {"gguf:tq2_0", 35, 256, 66}, {"gguf:mxfp4", 39, 32, 17},    {"gguf:nvfp4", 40, 64, 36},
  };
  return blocks;
}

const GgufBlock &gguf_block(std::string_view format) {
  std::vector<std::string_view> names;
  for (const GgufBlock &block : gguf_blocks()) {
    if (block.format == format) return block;
    names.push_back(block.format);
  }
  fail("format must be one of ", join(names), ", got ", quote(format));
}

int64_t gguf_size(std::string_view format, const Ints &shape) {
  const GgufBlock &block = gguf_block(format);
  if (shape.empty() || shape.back() % block.elements != 0)
    fail("the shape must end in a multiple of ", block.elements, ", got ", shape);
  return checked_multiply(element_count(shape) / block.elements, block.bytes);
}

} // namespace sartor
