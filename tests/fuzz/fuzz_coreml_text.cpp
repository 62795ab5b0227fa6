// A model.mil, its metadata.json and its weight file.
#include "coreml_values.h"

#include "import/coreml/format/compiled.h"

namespace sartor::fuzz {

void read_input(std::string_view bytes) {
  coreml::Program program = coreml::read_text(next_file(bytes));
  if (std::string_view metadata = next_file(bytes); !metadata.empty())
    coreml::read_metadata(metadata, program);
  read_values({program, [&](const std::string &) { return SharedBytes{bytes, nullptr}; }});
}

} // namespace sartor::fuzz
