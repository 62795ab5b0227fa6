#include "entry.h"

#include "support/io/archives/safetensors.h"

#include <sstream>

void sartor::fuzz::read_input(std::string_view bytes) {
  NamedArrays arrays = parse_safetensors({bytes, nullptr});
  std::ostringstream file;
  write_safetensors(file, arrays);
  NamedArrays again = parse_safetensors(copy_bytes(file.view()));
  for (const auto &[name, array] : arrays) {
    expect(again.find(name) != nullptr, "every array to be written");
    expect_same(array, again.at(name));
  }
}
