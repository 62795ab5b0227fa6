// Runs a program on PyTorch's tensors, in place. It reaches them through their Python methods, so
// the module links no PyTorch and serves any release.
#pragma once

#include "openmp.h"
#include "sartor/program.h"

#include <nanobind/nanobind.h>

namespace sartor {

class TensorProgram {
public:
  /// Where one of the program's inputs comes from.
  struct Source {
    /// The argument's position. It is a tensor, or a Python number for a scalar input.
    size_t position;
    /// The tensor's axis for each of the input's.
    std::vector<int64_t> order;
    /// The `torch.dtype` that the tensor must have, or None for a number.
    nanobind::object dtype;
  };

  /// `dense_copy(tensor, order)` is called for a tensor that is not dense in its input's order.
  /// `allocate(index, shape)` must give a tensor with dense memory for that output.
  TensorProgram(Program program, std::vector<Source> sources, nanobind::callable dense_copy,
                nanobind::callable allocate);

  /// Returns the outputs. Without `openmp`, the workers are Sartor's own. Releases the GIL.
  nanobind::list run(const nanobind::tuple &arguments, int threads, const OpenMp *openmp) const;

private:
  Program program_;
  std::vector<Source> sources_;
  nanobind::callable dense_copy_, allocate_;
};

} // namespace sartor
