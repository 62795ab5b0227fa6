// JSON parsing for Core ML's metadata files.
#pragma once

#include "support/message.h"

#include <nlohmann/json.hpp>

namespace sartor::coreml {

using Json = nlohmann::json;

/// Calls `read` with the parsed text, and turns the library's exceptions into errors.
template <typename Read>
auto read_json(std::string_view text, Read read) {
  try {
    return read(Json::parse(text));
  } catch (const Json::exception &error) {
    fail("expected JSON as Core ML writes it, got: ", error.what());
  }
}

} // namespace sartor::coreml
