// A specification and its weight file, or a zipped package.
#include "coreml_values.h"

#include "import/coreml/format/specification.h"

namespace sartor::fuzz {

void read_input(std::string_view bytes) {
  if (bytes.starts_with("PK")) {
    if (auto model = coreml::read_file({bytes, nullptr}, {})) read_values(std::move(*model));
    return;
  }
  std::string_view specification = next_file(bytes);
  if (!coreml::is_specification(specification)) return;
  read_values({coreml::read_specification({specification, nullptr}),
               [&](const std::string &) { return SharedBytes{bytes, nullptr}; }});
}

} // namespace sartor::fuzz
