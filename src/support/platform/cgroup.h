// Reads the CPU and memory limits of the process's cgroups, in version 1 or 2. Each limit is the
// tightest among the process's group and its ancestors, and is empty if none is set or readable.
// /proc and /sys are read under `root`, normally "/".
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>

namespace sartor {

/// The quota, rounded up to whole CPUs.
std::optional<int> cgroup_cpu_limit(const std::filesystem::path &root);
/// In bytes.
std::optional<int64_t> cgroup_memory_limit(const std::filesystem::path &root);

} // namespace sartor
