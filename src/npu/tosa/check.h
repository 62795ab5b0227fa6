// Validates a module against TOSA's rules and a target's limits.
#pragma once

#include "npu/tosa/target.h"
#include "sartor/targets.h"

namespace sartor::tosa {

constexpr std::string_view whole_model_float_advice =
    "quantise the model, or leave the op to the CPU with `partition`";

/// Every violation of every operator, each once. `float_advice` is the advice for an operator on
/// floats, where the target lacks the floating-point profile.
std::vector<Violation> check_module(const Module &module, const Target &target,
                                    std::string_view float_advice = whole_model_float_advice);

/// Throws, listing the violations, if the module is invalid on every target.
void expect_valid(const Module &module);

/// Throws an error that starts with `what` and lists the violations, if there are any.
void expect_none(const std::vector<Violation> &violations, std::string_view what);

} // namespace sartor::tosa
