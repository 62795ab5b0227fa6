// Finds the logical CPUs that a thread may use, and the physical cores that they belong to.
#pragma once

#include <filesystem>
#include <span>
#include <vector>

namespace sartor {

/// The numbers of the logical CPUs in the calling thread's affinity mask.
std::vector<int> allowed_cpus();

/// The physical cores that hold at least one of `cpus`. /sys is read under `root`, normally "/". A
/// CPU that it does not describe counts as a core.
int count_physical_cores(const std::filesystem::path &root, std::span<const int> cpus);

} // namespace sartor
