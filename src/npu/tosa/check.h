// Holds a module against TOSA's rules and a target's.
#pragma once

#include "npu/tosa/target.h"
#include "sartor/targets.h"

namespace sartor::tosa {

/// Every violation of every operator, each once.
std::vector<Violation> check_module(const Module &module, const Target &target);

/// Refuses a module that has no meaning on any target, and lists why.
void expect_valid(const Module &module);

/// Throws an error that starts with `what` and lists the violations, if there are any.
void expect_none(const std::vector<Violation> &violations, std::string_view what);

} // namespace sartor::tosa
