#pragma once

#include "sartor/error.h"

#include <gmock/gmock.h>

/// Matches a function that throws an error whose message holds `text`.
inline auto fails_with(const std::string &text) {
  return testing::ThrowsMessage<sartor::Error>(testing::HasSubstr(text));
}
