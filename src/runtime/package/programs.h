// Converts a program to a package, and loads a program from a package file.
#pragma once

#include "runtime/package/package.h"
#include "sartor/program.h"

namespace sartor {

/// Holds the variants compiled so far, and the variables' current values. A variant is a function's
/// code for some ranks or values of its inputs. Where one had to guess a rank that depends on data,
/// the other outcomes are compiled first, since a package cannot compile. Throws if some function
/// has no compiled code.
Package package_of(const Program &program);

/// Like the public `load_program`. `observer`, which may be null, is told of each kernel launch.
Program load_program(const std::filesystem::path &path, const LoadOptions &options,
                     const LaunchObserver &observer);

} // namespace sartor
