#include "entry.h"

#include "npu/tosa/check.h"
#include "npu/tosa/file.h"

namespace sartor::fuzz {

void read_input(std::string_view bytes) {
  tosa::Module module = tosa::read_file({bytes, nullptr});
  if (!check_module(module, tosa::Target::unlimited()).empty()) return;
  Array file = write_file(module);
  try {
    tosa::Module again = tosa::read_file(tosa::shared_bytes(file));
    expect_valid(again);
    expect(again.types_of(again.main.inputs) == module.types_of(module.main.inputs),
           "the same inputs");
  } catch (const Error &error) {
    expect(false, std::string("a valid module to be written as one, got ") + error.what());
  }
}

} // namespace sartor::fuzz
