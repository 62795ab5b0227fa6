// Converts a `Module` to and from MLIR's `tosa` dialect.
#pragma once

#include "npu/tosa/module.h"

namespace sartor::tosa {

/// Like `read_file`, for MLIR text. The function is the one named "main", or the only one.
Module read_text(std::string_view text);

/// Builds `module`, which must be valid, in the dialect, and throws if MLIR's verifier rejects an
/// op.
void verify_in_dialect(const Module &module);

/// Verifies like `verify_in_dialect`, and prints the module in MLIR's generic syntax, which other
/// versions of MLIR can also parse.
std::string write_text(const Module &module);

} // namespace sartor::tosa
