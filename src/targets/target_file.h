// Targets are TOML, built in or the user's; see docs/npu.md.
#pragma once

#include "sartor/export.h"
#include "tosa/target.h"

namespace sartor {

tosa::Target find_target(const TargetOptions &options);

} // namespace sartor
