#pragma once

namespace sartor::cli {

/// The `sartor` command, which the Python package has too. Gives the exit status.
int run_sartor(int argc, const char *const *argv);

} // namespace sartor::cli
