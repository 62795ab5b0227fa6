// The native parts of the torch.compile back end, for sartor/torch/.
#pragma once

#include <nanobind/nanobind.h>

namespace sartor {

/// The addresses that its functions take are those of tensors, which the caller keeps alive.
void bind_torch_backend(nanobind::module_ &module);

} // namespace sartor
