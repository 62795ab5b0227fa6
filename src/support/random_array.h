// Generates random inputs, for runs that are given none.
#pragma once

#include "support/shape/shape.h"

#include <functional>
#include <random>

namespace sartor {

/// Floats are standard normal. Integers are 0 or 1, which are valid as indices and as masks.
Array random_array(DType dtype, const Ints &shape, std::mt19937_64 &generator);

/// Chooses a size for each symbol in the shapes of the inputs `ports` that `bindings` lacks. A
/// symbol that is named like an expression, such as "past + seq", gets that expression's value. Any
/// other takes its axis of `usual_shape(input name)`, or 1 if that is empty.
void choose_sizes(const std::vector<Port> &ports,
                  const std::function<Ints(const std::string &)> &usual_shape, Bindings &bindings);

/// Evaluates a shape in which some symbols are named like expressions. The result is empty if there
/// is no such symbol, or if `known` does not determine one of them. A plain symbol that `known`
/// lacks becomes 1.
Ints implied_shape(const Shape &shape, const Bindings &known);

} // namespace sartor
