// The Vulkan back end, which generates SPIR-V compute shaders.
#pragma once

#include "backend/common/backend.h"
#include "runtime/state/program_state.h"
#include "sartor/compile.h"

namespace sartor::codegen::gpu {

/// Opens `options.device`, and notes it in `code`. For a portable `options.gpu`, the device may be
/// absent: the program can then be saved, but not run.
std::shared_ptr<const Backend> open_backend(const CompileOptions &options, ProgramCode &code);

} // namespace sartor::codegen::gpu
