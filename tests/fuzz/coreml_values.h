#pragma once

#include "entry.h"
#include "import/coreml/format/model.h"

namespace sartor::fuzz {

inline void read_value(coreml::Model &model, const coreml::Value &value) {
  if (!value.type.element || value.type.element->is_text()) return;
  Array array = model.numbers_of(value);
  expect_same(array, array.copy());
}

inline void read_values(coreml::Model &model, const coreml::Block &block) {
  for (const coreml::Operation &operation : block.operations) {
    for (const auto &[name, value] : operation.attributes) read_value(model, value);
    for (const auto &[name, arguments] : operation.inputs)
      for (const coreml::Argument &argument : arguments)
        if (const auto *value = std::get_if<coreml::Value>(&argument)) read_value(model, *value);
    for (const coreml::Block &inner : operation.blocks) read_values(model, inner);
  }
}

inline void read_values(coreml::Model model) {
  for (const coreml::Function &function : model.program.functions)
    read_values(model, function.body);
}

/// One input holds several files, with this between them. Gives the first, and leaves the rest.
inline std::string_view next_file(std::string_view &bytes) {
  constexpr std::string_view separator = "<next file>";
  std::string_view file = bytes.substr(0, bytes.find(separator));
  bytes.remove_prefix(std::min(bytes.size(), file.size() + separator.size()));
  return file;
}

} // namespace sartor::fuzz
