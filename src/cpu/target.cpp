#include "cpu/target.h"

#include "base/message.h"
#include "runtime/machine.h"

namespace sartor::cpu {

Target find_target(const std::string &name) {
  // The counts of streams are measured: on Xeons, and on Zen 3.
  static const Target targets[] = {
      {"x86-64-v4", "avx512", "x86-64-v4", 64, 32, 1 << 20, 16, true},
      {"x86-64-v3", "avx2", "x86-64-v3", 32, 16, 512 << 10, 4, false},
      {"aarch64", "neon", "generic", 16, 32, 512 << 10, 4, false},
      // No emulator has AVX-512, so tests run its tiles in AVX2's instructions.
      {"test:avx512-tiles", "avx2", "x86-64-v3", 64, 32, 1 << 20, 16, true},
  };
  for (const Target &target : targets)
    if (name == target.name || (name == "native" && machine_has(target.feature))) return target;
  if (name == "native") fail("expected a CPU with AVX2, AVX-512 or NEON, got one with none");
  fail("cpu must be one of native, x86-64-v3, x86-64-v4, aarch64, got ", quote(name));
}

} // namespace sartor::cpu
