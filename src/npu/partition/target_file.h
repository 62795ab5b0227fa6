// Reads a target description from TOML, either built in or the user's; see docs/targets.md.
#pragma once

#include "npu/tosa/target.h"
#include "sartor/export.h"

namespace sartor {

/// `options.name` is a .toml file or a built-in target, by default "tosa". The other options
/// override what it says. Throws for an unknown name or an invalid file.
tosa::Target find_target(const TargetOptions &options);

} // namespace sartor
