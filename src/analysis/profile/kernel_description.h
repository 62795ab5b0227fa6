// What reports say of a kernel or a runtime op.
#pragma once

#include "runtime/exec/executable.h"

namespace sartor::analysis {

/// See `KernelInfo` in plan.fbs.
struct KernelDescription {
  /// Empty for a kernel in a package of an older release.
  std::string method;
  /// The result's type at the sizes of the first launch. Empty for a runtime op.
  std::string result = {};
  std::string arithmetic = {};
  std::vector<std::string> nodes = {};
};

/// Must be called from the launch's observer.
KernelDescription describe_launch(const LaunchRecord &launch);

} // namespace sartor::analysis
