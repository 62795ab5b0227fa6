// The parts of the native Python module that are bound outside native.cpp.
#pragma once

#include <nanobind/nanobind.h>

namespace sartor {

/// Adds `Program`, and the functions that compile, load and export.
void bind_program(nanobind::module_ &module);
/// Adds checking, partitioning and delegates.
void bind_targets(nanobind::module_ &module);
/// Adds `inspect` and `compare`.
void bind_analysis(nanobind::module_ &module);
/// Adds `LanguageModel`, on token ids.
void bind_language_model(nanobind::module_ &module);
/// Adds the import of the graphs that torch.compile hands over.
void bind_torch(nanobind::module_ &module);

} // namespace sartor
