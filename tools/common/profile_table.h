// The text that `bench --profile` and `bench --simulate-threads` print.
#pragma once

#include <nlohmann/json_fwd.hpp>

namespace sartor::cli {

/// Prints the total time of each kind of kernel, and then the costliest kernels, in lines of at
/// most 120 columns. `report` is a `bench_report` with a profile.
void print_profile(const nlohmann::ordered_json &report);
/// Prints each simulated number of threads, and for each the kernels that limit its gain.
/// `simulation` is that entry of a `bench_report`.
void print_simulation(const nlohmann::ordered_json &simulation);

} // namespace sartor::cli
