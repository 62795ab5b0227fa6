// Generates random inputs, for runs that are given none.
#pragma once

#include "support/shape/shape.h"

#include <functional>
#include <random>

namespace sartor {

/// Floats are standard normal. Integers are 0 or 1, which are valid as indices and as masks.
Array random_array(DType dtype, const Ints &shape, std::mt19937_64 &generator);

/// Binds each symbol of `ports` that is still unbound. One that is named like an expression, such
/// as "past + seq", gets that expression's value. Any other has the size that the model expects,
/// which `usual_shape` gives by the port's name, or else 1.
void choose_sizes(const std::vector<Port> &ports,
                  const std::function<Ints(const std::string &)> &usual_shape, Bindings &bindings);

/// The expected shape of an input that has axes named like expressions, if `known` determines all
/// of those; its other symbols become 1. Empty if it has no such axis, or one is undetermined.
Ints implied_shape(const Shape &shape, const Bindings &known);

} // namespace sartor
