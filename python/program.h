#pragma once

#include <nanobind/nanobind.h>

namespace sartor {

/// Adds `Program` and `compile`.
void bind_program(nanobind::module_ &module);

} // namespace sartor
