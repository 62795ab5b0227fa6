// The CPU back end. It also runs the regions that another device cannot.
#pragma once

#include "backend/common/backend.h"
#include "backend/cpu/isa/target.h"
#include "sartor/compile.h"

namespace sartor::codegen::cpu {

/// The targets that `options.cpu` or `options.cpus` name: each once, the widest vectors first.
/// Throws on an unknown name, or if both options are set.
std::vector<Target> targets_for(const CompileOptions &options);

std::shared_ptr<const Backend> make_backend(const Target &target, const CompileOptions &options);

} // namespace sartor::codegen::cpu
