#include "entry.h"

#include "import/decoder/model.h"

namespace sartor::fuzz {

void read_input(std::string_view bytes) {
  // Without a path, the reader opens no other part of a split model.
  decoder::Model model = decoder::read_gguf(copy_bytes(bytes), {});
  for (const auto &[name, tensor] : model.tensors) expect_same(tensor.data, tensor.data.copy());
  for (const decoder::Layer &layer : model.layers)
    expect(layer.rope < std::ssize(model.ropes), "each layer's RoPE to exist");
  model.read_text_files();
}

} // namespace sartor::fuzz
