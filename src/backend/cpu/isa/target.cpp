#include "backend/cpu/isa/target.h"

#include "runtime/device/cpu/machine.h"
#include "support/message.h"

namespace sartor::codegen::cpu {

Target find_target(const std::string &name) {
  // The values of `weight_streams` were measured on Xeons and on Zen 3.
  static const Target targets[] = {
      {"x86-64-v4", "avx512", "x86-64-v4", 64, 32, 1 << 20, 16, true},
      {"x86-64-v3", "avx2", "x86-64-v3", 32, 16, 512 << 10, 4, false},
      {"aarch64", "neon", "generic", 16, 32, 512 << 10, 4, false},
      // No emulator has AVX-512, so tests run AVX-512's tile shapes with AVX2 instructions.
      {"test:avx512-tiles", "avx2", "x86-64-v3", 64, 32, 1 << 20, 16, true},
  };
  for (Target target : targets) {
    bool is_native = name == "native" && machine_has(target.feature);
    std::string extension = target.is_arm()               ? "dotprod"
                            : target.has_mask_registers() ? "avx512vnni"
                                                          : "avxvnni";
    if (name == target.name + (target.is_arm() ? "+dotprod" : "+vnni") &&
        target.has_whole_vectors())
      target.name = name, target.extension = extension;
    if (is_native && machine_has(extension)) target.extension = extension;
    if (is_native || name == target.name) return target;
  }
  if (name == "native") fail("expected a CPU with AVX2, AVX-512 or NEON, got one with none");
  fail("cpu must be one of native, x86-64-v3, x86-64-v4, aarch64, got ", quote(name),
       "; an x86 name may end in +vnni, and aarch64 in +dotprod");
}

bool Target::runs_here() const {
  return machine_has(feature) && (extension.empty() || machine_has(extension));
}

} // namespace sartor::codegen::cpu
