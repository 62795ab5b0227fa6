// Reads the files of a .mlmodelc folder.
#pragma once

#include "import/coreml/format/program.h"

namespace sartor::coreml {

/// From model.mil.
Program read_text(std::string_view text);
/// Adds what only metadata.json says: images, labels, the default function and the inputs' order.
void read_metadata(std::string_view json, Program &program);

} // namespace sartor::coreml
