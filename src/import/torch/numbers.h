// Python's arithmetic on a graph's SymInts, SymBools and SymFloats. Integers and bools are sizes,
// so that shapes stay symbolic; a bool is 1 or 0.
#pragma once

#include "import/torch/format/program.h"

namespace sartor::torch {

/// Applies a function of Python, PyTorch or SymPy, such as "_operator.mul", "torch.sym_max" or
/// "FloorDiv". Only the last part of the name counts.
Value apply_to_numbers(const Graph &graph, std::string_view function,
                       const std::vector<Value> &arguments);

/// A number as a scalar of this type.
Tensor number_tensor(const Graph &graph, const Value &number, DType dtype);
/// The number that a tensor of one element holds, as `item()` gives it.
Value number_in(const Tensor &x);

} // namespace sartor::torch
