// Reads a target description from TOML, either built in or the user's; see docs/targets.md.
#pragma once

#include "npu/tosa/target.h"
#include "sartor/export.h"

namespace sartor {

tosa::Target find_target(const TargetOptions &options);

} // namespace sartor
