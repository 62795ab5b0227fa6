// Keeps MLIR's parser and verifier to errors, for any dialect.
#pragma once

#include <llvm/ADT/STLFunctionalExtras.h>
#include <mlir/IR/MLIRContext.h>

namespace sartor {

/// Runs `succeeds`, and turns what MLIR reported into an error.
void throw_diagnostics(mlir::MLIRContext &context, llvm::function_ref<bool()> succeeds);

/// MLIR's parser recurses, and would overflow the stack. Affine expressions do that without
/// brackets, and aliases nest without them.
void expect_shallow(std::string_view text, bool allows_aliases);

} // namespace sartor
