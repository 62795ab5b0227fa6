// The entry point of the `sartor` command, which the Python package also calls.
#pragma once

namespace sartor::cli {

/// Returns the exit status.
int run_sartor(int argc, const char *const *argv);

} // namespace sartor::cli
