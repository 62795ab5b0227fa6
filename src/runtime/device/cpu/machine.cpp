#include "runtime/device/cpu/machine.h"

#include "support/message.h"
#include "support/platform/cgroup.h"
#include "support/platform/cpu_topology.h"

#include <algorithm>
#include <cerrno>
#include <sys/auxv.h>
#include <system_error>

#if defined(__x86_64__)
#include <cpuid.h>
#include <sys/syscall.h>
#include <unistd.h>
#endif

namespace sartor {
namespace {

#if defined(__x86_64__)
constexpr uint64_t standard_float_mode = 0x1f80;
uint64_t float_mode() { return __builtin_ia32_stmxcsr(); }
void set_float_mode(uint64_t mode) { __builtin_ia32_ldmxcsr(static_cast<unsigned>(mode)); }

// ARCH_GET_XCOMP_SUPP, ARCH_REQ_XCOMP_PERM and XFEATURE_XTILEDATA, which older headers lack.
constexpr long get_supported_state = 0x1021, request_state = 0x1023, tile_data_state = 18;

bool has_amx() {
  // AMX-BF16, AMX-TILE and AMX-INT8, in CPUID leaf 7.
  constexpr unsigned wanted = 1U << 22 | 1U << 24 | 1U << 25;
  unsigned eax = 0, ebx = 0, ecx = 0, edx = 0;
  uint64_t states = 0;
  return __get_cpuid_count(7, 0, &eax, &ebx, &ecx, &edx) != 0 && (edx & wanted) == wanted &&
         __builtin_cpu_supports("avx512bf16") &&
         syscall(SYS_arch_prctl, get_supported_state, &states) == 0 &&
         (states >> tile_data_state & 1) != 0;
}
#else
constexpr uint64_t standard_float_mode = 0;
uint64_t float_mode() {
  uint64_t mode = 0;
  asm volatile("mrs %0, fpcr" : "=r"(mode));
  return mode;
}
void set_float_mode(uint64_t mode) { asm volatile("msr fpcr, %0" : : "r"(mode)); }
#endif

int within_cgroup_quota(int cpus) {
  return std::max(1, std::min(cpus, cgroup_cpu_limit("/").value_or(cpus)));
}

} // namespace

int available_cpus() { return within_cgroup_quota(static_cast<int>(allowed_cpus().size())); }

int available_cores() { return within_cgroup_quota(count_physical_cores("/", allowed_cpus())); }

bool machine_has(std::string_view feature) {
#if defined(__x86_64__)
  if (feature == "avx2") return __builtin_cpu_supports("x86-64-v3");
  if (feature == "avxvnni") return __builtin_cpu_supports("avxvnni");
  if (feature == "avx512vnni") return __builtin_cpu_supports("avx512vnni");
  if (feature == "amx") {
    // CPUID is slow in a virtual machine.
    static const bool is_present = has_amx();
    return is_present;
  }
  return feature == "avx512" && __builtin_cpu_supports("x86-64-v4");
#else
  if (feature == "dotprod") return (getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0;
  if (feature == "bf16") return (getauxval(AT_HWCAP2) & HWCAP2_BF16) != 0;
  return feature == "neon";
#endif
}

std::string request_amx() {
#if defined(__x86_64__)
  if (syscall(SYS_arch_prctl, request_state, tile_data_state) == 0) return {};
  return errno == ENOSPC ? "a thread's alternate signal stack is too small for AMX's registers"
                         : std::generic_category().message(errno);
#else
  return "this is not an x86 CPU";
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
