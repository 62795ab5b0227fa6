// Between programs and packages.
#pragma once

#include "runtime/package/package.h"
#include "sartor/program.h"

namespace sartor {

/// Refuses a program that has no code for some function.
Package package_of(const Program &program);

Program load_program(const std::filesystem::path &path, const LoadOptions &options,
                     const LaunchObserver &observer);

} // namespace sartor
