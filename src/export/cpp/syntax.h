// Prints values as C++ source. Text from a model is escaped, so it cannot inject code.
#pragma once

#include "support/shape/shape.h"

namespace sartor::cpp {

std::string string_literal(std::string_view text);
/// Makes `text` safe to print after `//`.
std::string comment_text(std::string_view text);
/// The lower-case letters, digits and underscores of `hint`, followed by `number`, which prevents
/// collisions with keywords, macros and other identifiers.
std::string identifier(std::string_view hint, size_t number);

std::string integer_literal(int64_t value);
std::string real_literal(double value);
std::string dtype_literal(DType dtype);
/// Empty if the array is too large for a literal, or no literal reproduces its exact bits.
std::optional<std::string> array_literal(const Array &array);

/// `variables` maps each symbol to the C++ variable that holds it. It must have every symbol of
/// `size`.
std::string size_expression(const Dim &size, const std::map<std::string, std::string> &variables);

} // namespace sartor::cpp
