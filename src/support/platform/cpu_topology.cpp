#include "support/platform/cpu_topology.h"

#include <fstream>
#include <numeric>
#include <sched.h>
#include <set>
#include <thread>

namespace sartor {

std::vector<int> allowed_cpus() {
  // One `cpu_set_t` holds 1,024 CPUs, and Linux can be built for 8,192.
  std::vector<cpu_set_t> mask(8);
  size_t bytes = mask.size() * sizeof(cpu_set_t);
  std::vector<int> cpus;
  if (sched_getaffinity(0, bytes, mask.data()) != 0) {
    cpus.resize(std::thread::hardware_concurrency());
    std::iota(cpus.begin(), cpus.end(), 0);
    return cpus;
  }
  auto count = static_cast<size_t>(CPU_COUNT_S(bytes, mask.data()));
  for (int cpu = 0; cpus.size() < count; ++cpu)
    if (CPU_ISSET_S(cpu, bytes, mask.data())) cpus.push_back(cpu);
  return cpus;
}

int count_physical_cores(const std::filesystem::path &root, std::span<const int> cpus) {
  // The threads of one core have the same list of siblings. A `core_id` repeats across packages.
  std::set<std::string> cores;
  for (int cpu : cpus) {
    std::string name = "cpu" + std::to_string(cpu), siblings;
    std::ifstream(root / "sys/devices/system/cpu" / name / "topology/thread_siblings_list") >>
        siblings;
    cores.insert(siblings.empty() ? name : siblings);
  }
  return static_cast<int>(cores.size());
}

} // namespace sartor
