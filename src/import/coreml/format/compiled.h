// Reads the files of a .mlmodelc folder.
#pragma once

#include "import/coreml/format/program.h"

namespace sartor::coreml {

/// Parses the text of model.mil.
Program read_text(std::string_view text);
/// Adds what only metadata.json records: images, labels, the default function and the input order.
void read_metadata(std::string_view json, Program &program);

} // namespace sartor::coreml
