#include "runtime/device/cpu/machine.h"

#include "support/message.h"
#include "support/platform/cgroup.h"

#include <algorithm>
#include <sched.h>
#include <sys/auxv.h>
#include <thread>

namespace sartor {
namespace {

#if defined(__x86_64__)
constexpr uint64_t standard_float_mode = 0x1f80;
uint64_t float_mode() { return __builtin_ia32_stmxcsr(); }
void set_float_mode(uint64_t mode) { __builtin_ia32_ldmxcsr(static_cast<unsigned>(mode)); }
#else
constexpr uint64_t standard_float_mode = 0;
uint64_t float_mode() {
  uint64_t mode = 0;
  asm volatile("mrs %0, fpcr" : "=r"(mode));
  return mode;
}
void set_float_mode(uint64_t mode) { asm volatile("msr fpcr, %0" : : "r"(mode)); }
#endif

} // namespace

int available_cpus() {
  cpu_set_t allowed;
  int cpus = sched_getaffinity(0, sizeof(allowed), &allowed) == 0
                 ? CPU_COUNT(&allowed)
                 : static_cast<int>(std::thread::hardware_concurrency());
  return std::max(1, std::min(cpus, cgroup_cpu_limit("/").value_or(cpus)));
}

bool machine_has(std::string_view feature) {
#if defined(__x86_64__)
  if (feature == "avx2") return __builtin_cpu_supports("x86-64-v3");
  if (feature == "avxvnni") return __builtin_cpu_supports("avxvnni");
  if (feature == "avx512vnni") return __builtin_cpu_supports("avx512vnni");
  return feature == "avx512" && __builtin_cpu_supports("x86-64-v4");
#else
  if (feature == "dotprod") return (getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0;
  return feature == "neon";
#endif
}

std::string describe_machine() {
  for (const char *feature : {"avx512", "avx2", "neon"})
    if (machine_has(feature)) return message("one with ", feature);
  return "an x86-64 CPU without AVX2";
}

StandardFloatMode::StandardFloatMode() : saved_(float_mode()) {
  set_float_mode(standard_float_mode);
}

StandardFloatMode::~StandardFloatMode() { set_float_mode(saved_); }

} // namespace sartor
