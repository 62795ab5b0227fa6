// Values as C++ source. Whatever a name from a model holds, it stays data.
#pragma once

#include "support/shape/shape.h"

namespace sartor::cpp {

std::string string_literal(std::string_view text);
/// For the rest of a line after `//`.
std::string comment_text(std::string_view text);
/// Lower-case letters, digits and underscores from `hint`, and then `number`, which keeps it apart
/// from every keyword, macro and other identifier.
std::string identifier(std::string_view hint, size_t number);

std::string integer_literal(int64_t value);
std::string real_literal(double value);
std::string dtype_literal(DType dtype);
/// Empty where the array is too large for that, or no literal has its exact bits.
std::optional<std::string> array_literal(const Array &array);

/// `variables` gives the variable that holds each symbol.
std::string size_expression(const Dim &size, const std::map<std::string, std::string> &variables);

} // namespace sartor::cpp
