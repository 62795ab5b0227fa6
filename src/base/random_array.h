#pragma once

#include "base/shape.h"

#include <random>

namespace sartor {

/// Floats are standard normal. Integers are 0 or 1, which are valid as indices and as masks.
Array random_array(DType dtype, const Ints &shape, std::mt19937_64 &generator);

/// A symbol that nothing else decides has the size that the model expects, or else 1.
void choose_sizes(const Shape &shape, const Ints &usual, Bindings &bindings);

} // namespace sartor
