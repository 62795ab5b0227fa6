// Reads back what `Dim::str` and `TensorType::str` print. The `parse_` functions throw on malformed
// text.
#pragma once

#include "sartor/dim.h"

#include <optional>

namespace sartor {

/// For example "[batch, (height + 1) / 2]".
Shape parse_shape(std::string_view text);
/// For example "float32[batch, 784]".
TensorType parse_tensor_type(std::string_view text);
/// Parses a symbol that an exporter named like an expression, such as "past + seq". Runs are not
/// checked against the expression, but it shows the intended size. Empty for any other name.
std::optional<Dim> expression_in_name(std::string symbol);

} // namespace sartor
