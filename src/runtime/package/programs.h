// Converts a program to a package, and loads a program from a package file.
#pragma once

#include "runtime/package/package.h"
#include "sartor/program.h"

namespace sartor {

/// Throws if some function has no compiled code.
Package package_of(const Program &program);

Program load_program(const std::filesystem::path &path, const LoadOptions &options,
                     const LaunchObserver &observer);

} // namespace sartor
