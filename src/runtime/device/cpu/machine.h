// Queries about the host CPU, and control of its floating-point mode.
#pragma once

#include <cstdint>
#include <string>

namespace sartor {

/// The number of CPUs that the affinity mask and the cgroup quota allow; at least 1.
int available_cpus();
/// Like `available_cpus`, but the hardware threads of one physical core count as one. They share
/// its vector units and caches, which one thread of a kernel already fills.
int available_cores();

/// `feature` is "avx2" (x86-64-v3), "avx512" (x86-64-v4), "neon", or the name of an extension.
bool machine_has(std::string_view feature);
/// Asks Linux to let this process use AMX, without which the first tile instruction is fatal.
/// Returns why that was refused, or an empty string.
std::string request_amx();
/// Describes the host CPU, for the "got ..." part of an error message.
std::string describe_machine();

/// Sets round-to-nearest on this thread, with subnormals kept and no traps. The destructor restores
/// the earlier mode.
class StandardFloatMode {
public:
  StandardFloatMode();
  StandardFloatMode(const StandardFloatMode &) = delete;
  StandardFloatMode &operator=(const StandardFloatMode &) = delete;
  ~StandardFloatMode();

private:
  uint64_t saved_;
};

} // namespace sartor
