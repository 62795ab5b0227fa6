// The text that `bench --profile` prints.
#pragma once

#include <nlohmann/json_fwd.hpp>

namespace sartor::cli {

/// Prints the total time of each kind of kernel, and then the costliest kernels, in lines of at
/// most 120 columns. `report` is a `bench_report` with a profile.
void print_profile(const nlohmann::ordered_json &report);

} // namespace sartor::cli
