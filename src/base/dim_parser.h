// Reads back what `Dim::str` and `TensorType::str` print.
#pragma once

#include "sartor/dim.h"

namespace sartor {

/// For example "[batch, (height + 1) / 2]".
Shape parse_shape(std::string_view text);
/// For example "float32[batch, 784]".
TensorType parse_tensor_type(std::string_view text);

} // namespace sartor
