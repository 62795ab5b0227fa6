// The Vulkan back end, which generates SPIR-V compute shaders.
#pragma once

#include "backend/common/backend.h"
#include "runtime/state/program_state.h"
#include "sartor/compile.h"

namespace sartor::codegen::gpu {

/// Opens `options.device`, and sets `code.gpu` and `code.device`. If that fails, it throws for an
/// `options.gpu` of "native". For a portable one it leaves `code` unchanged: the program can then
/// be saved, but not run.
std::shared_ptr<const Backend> open_backend(const CompileOptions &options, ProgramCode &code);

} // namespace sartor::codegen::gpu
