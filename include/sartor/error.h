// The exception that the library throws, and its export macro.
#pragma once

#include <stdexcept>

/// Marks the symbols that the shared library exports.
#define SARTOR_API __attribute__((visibility("default")))

namespace sartor {

/// An error in a model, an input or a call. The message gives the expected and the actual value.
class SARTOR_API Error : public std::runtime_error {
public:
  using std::runtime_error::runtime_error;
};

} // namespace sartor
