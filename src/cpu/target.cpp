#include "cpu/target.h"

#include "base/message.h"
#include "runtime/machine.h"

namespace sartor::cpu {

Target find_target(const std::string &name) {
  static const Target targets[] = {
      {"x86-64-v4", "avx512", 64, 32, 1 << 20},
      {"x86-64-v3", "avx2", 32, 16, 512 << 10},
      {"aarch64", "neon", 16, 32, 512 << 10},
  };
  for (const Target &target : targets)
    if (name == target.name || (name == "native" && machine_has(target.feature))) return target;
  if (name == "native") fail("expected a CPU with AVX2, AVX-512 or NEON, got one with none");
  fail("cpu must be one of native, x86-64-v3, x86-64-v4, aarch64, got ", quote(name));
}

} // namespace sartor::cpu
