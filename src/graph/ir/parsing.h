// Makes failures of MLIR's parser and verifier into `Error`s, for any dialect.
#pragma once

#include <llvm/ADT/STLFunctionalExtras.h>
#include <mlir/IR/MLIRContext.h>

namespace sartor {

/// Runs `succeeds`. If that fails, throws MLIR's diagnostics as an `Error`.
void throw_diagnostics(mlir::MLIRContext &context, llvm::function_ref<bool()> succeeds);

/// Rejects deeply nested text, on which MLIR's recursive parser would overflow the stack. Affine
/// expressions and aliases can nest without brackets, so they are rejected too, except that
/// `allows_aliases` permits aliases.
void expect_shallow(std::string_view text, bool allows_aliases);

} // namespace sartor
