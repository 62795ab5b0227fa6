// Strength reduction of the addresses in innermost loops, for x86.
#pragma once

namespace llvm {
class Function;
}

namespace sartor::codegen::cpu {

/// Rewrites each address that is linear in one loop-variant value as base + index + constant, which
/// is x86's addressing mode. The base is computed before the loop, and an index that is a multiple
/// of an induction variable becomes an induction variable itself.
///
/// It replaces LLVM's loop strength reduction, whose search takes up to 45% of a compile. Invariant
/// code must be hoisted first, and common subexpressions and dead code must be removed afterwards.
void reduce_loop_addresses(llvm::Function &function);

} // namespace sartor::codegen::cpu
