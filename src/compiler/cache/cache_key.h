// Keys of the compile cache.
#pragma once

#include "sartor/compile.h"

namespace sartor {

/// The build ID of the binary that holds the compiler; empty where it was linked without one.
std::string_view compiler_identity();

/// A hash of all that the code depends on: the compiler, the options, the graph and its weights.
/// `graph` must be specialised, since pinned sizes and constants count only through it.
std::string cache_key(const Graph &graph, const CompileOptions &options);

} // namespace sartor
