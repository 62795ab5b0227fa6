// The activations of recurrent ops, which an attribute lists as text.
#pragma once

#include "sartor/tensor.h"

#include <functional>

namespace sartor {

using GateActivation = std::function<Tensor(const Tensor &)>;

/// Reads a list such as "hard_sigmoid(0.2, 0.5) tanh". Spaces, commas and brackets only separate.
std::vector<GateActivation> parse_activations(std::string_view text);

} // namespace sartor
