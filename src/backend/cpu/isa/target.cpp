#include "backend/cpu/isa/target.h"

#include "runtime/device/cpu/machine.h"
#include "support/message.h"

#include <llvm/ADT/StringRef.h>
#include <llvm/TargetParser/Host.h>

namespace sartor::codegen::cpu {
namespace {

/// An optional feature of the targets with this baseline, and the suffix of a name that asks for
/// it.
struct IsaExtension {
  Feature feature, baseline;
  std::string_view suffix;
  /// Whether "native" takes it from the host.
  bool is_detected = true;
};

constexpr IsaExtension isa_extensions[] = {
    {Feature::avx512_vnni, Feature::avx512, "+vnni"},
    {Feature::avx_vnni, Feature::avx2, "+vnni"},
    {Feature::dotprod, Feature::neon, "+dotprod"},
    {Feature::bf16, Feature::neon, "+bf16"},
    // The AMX kernels have run only in emulation.
    {Feature::amx, Feature::avx512, "+amx", false},
};

Target fitted_to_host(Target target) {
  // Zen 5 reads one stream a quarter faster than the sixteen that suit Xeons.
  if (llvm::sys::getHostCPUName() == "znver5") target.weight_streams = 1;
  for (const IsaExtension &extension : isa_extensions)
    if (extension.is_detected && extension.baseline == target.baseline() &&
        machine_has(feature_name(extension.feature)))
      target.features.add(extension.feature);
  return target;
}

/// Succeeds if `name` is the target's name, followed by any of its extensions' suffixes in order.
std::optional<Target> with_named_extensions(Target target, const std::string &name) {
  for (const IsaExtension &extension : isa_extensions) {
    std::string longer = message(target.name, extension.suffix);
    if (extension.baseline != target.baseline() || !target.has_whole_vectors() ||
        !name.starts_with(longer))
      continue;
    target.name = longer;
    target.features.add(extension.feature);
  }
  return target.name == name ? std::optional(target) : std::nullopt;
}

} // namespace

Target find_target(const std::string &name) {
  using enum Feature;
  // The values of `weight_streams` were measured on Xeons and on Zen 3.
  static const Target targets[] = {
      {"x86-64-v4", {avx2, avx512}, "x86-64-v4", 64, 32, 1 << 20, 16, true},
      {"x86-64-v3", {avx2}, "x86-64-v3", 32, 16, 512 << 10, 4, false},
      {"aarch64", {neon}, "generic", 16, 32, 512 << 10, 4, false},
      // No emulator has AVX-512, so tests run AVX-512's tile shapes with AVX2 instructions.
      {"test:avx512-tiles", {avx2}, "x86-64-v3", 64, 32, 1 << 20, 16, true},
      {"test:amx-tiles", {avx2, amx}, "x86-64-v3", 64, 32, 1 << 20, 16, true, true},
  };
  for (const Target &target : targets) {
    if (name == "native" && target.runs_here()) return fitted_to_host(target);
    if (std::optional<Target> named = with_named_extensions(target, name)) return *named;
  }
  if (name == "native") fail("expected a CPU with AVX2, AVX-512 or NEON, got one with none");
  fail("cpu must be one of native, x86-64-v3, x86-64-v4, aarch64, got ", quote(name),
       "; x86-64-v3 may end in +vnni, x86-64-v4 in +vnni or +vnni+amx, and aarch64 in +dotprod or "
       "+dotprod+bf16");
}

bool Target::runs_here() const {
  Features needed = emulates_amx ? features.without({Feature::amx}) : features;
  return std::ranges::all_of(needed.names(), machine_has);
}

} // namespace sartor::codegen::cpu
