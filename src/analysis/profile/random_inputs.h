// Generates the inputs that the caller of a benchmark or an analysis leaves out.
#pragma once

#include "runtime/exec/function.h"
#include "support/shape/shape.h"

namespace sartor::analysis {

/// Adds a random array for each required input that `inputs` lacks, the same on every call. Its
/// sizes come from `bindings` and the given inputs, then from `pinned`, and then from the port's
/// usual shape. `pinned` has the symbols that compilation removed. Throws if such an input has an
/// unknown rank.
NamedValues with_random_inputs(NamedValues inputs, const Signature &signature, Bindings bindings,
                               const Bindings &pinned);

} // namespace sartor::analysis
