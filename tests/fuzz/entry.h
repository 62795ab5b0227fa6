#pragma once

#include "sartor/array.h"

namespace sartor::fuzz {

/// Each fuzzer defines this. It may throw an `Error`, and must do nothing worse.
void read_input(std::string_view bytes);

/// Stops the fuzzer, which then keeps the input.
void expect(bool condition, std::string_view what);
/// Reads every byte of both, so the sanitizer sees an array that outruns its memory.
void expect_same(const Array &a, const Array &b);

} // namespace sartor::fuzz
