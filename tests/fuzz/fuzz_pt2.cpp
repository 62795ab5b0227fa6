// A .pt2 archive, or on its own the JSON of a program or of an index of weights.
#include "entry.h"

#include "import/torch/format/archive.h"
#include "import/torch/format/json.h"

namespace sartor::fuzz {

void read_input(std::string_view bytes) {
  if (bytes.starts_with("{\"config\"")) {
    torch::read_payloads(bytes);
  } else if (bytes.starts_with('{')) {
    for (const auto &[name, meta] : torch::read_program(bytes).graph.tensors)
      expect(meta.memory_order().size() == meta.sizes.size(), "an order has all axes");
  } else if (std::optional<torch::Archive> archive = torch::read_archive({bytes, nullptr})) {
    // An expanded weight may be far larger than its file.
    constexpr int64_t max_bytes = 1 << 20;
    for (const auto &[name, weight] : archive->weights)
      if (weight->byte_size() < max_bytes) expect_same(*weight, weight->copy());
  }
}

} // namespace sartor::fuzz
