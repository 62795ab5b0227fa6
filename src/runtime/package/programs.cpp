#include "runtime/package/programs.h"

#include "runtime/device/cpu/machine.h"
#include "runtime/device/device.h"
#include "runtime/state/program_state.h"
#include "support/io/atomic_file.h"
#include "support/io/mapped_file.h"
#include "support/message.h"

namespace sartor {
namespace {

std::set<std::string> missing_features(const Package &package, size_t cpu) {
  std::set<std::string> missing;
  for (const Package::Entry &function : package.functions)
    for (const Variant &variant : function.variants)
      for (const std::string &feature : missing_features(variant.executables[cpu]))
        missing.insert(feature);
  return missing;
}

size_t choose_cpu(const Package &package, const std::string &wanted) {
  if (!wanted.empty() && !contains(package.cpus, wanted))
    fail("expected one of the package's CPUs ", package.cpus, ", got ", quote(wanted));
  std::vector<std::string> needs;
  for (size_t cpu = 0; cpu < package.cpus.size(); ++cpu) {
    if (!wanted.empty() && package.cpus[cpu] != wanted) continue;
    std::set<std::string> missing = missing_features(package, cpu);
    if (missing.empty()) return cpu;
    needs.push_back(message(package.cpus[cpu], " (", join(missing), ")"));
  }
  fail("the package needs a CPU with what its code for ", join(needs, " or "), " uses, got ",
       describe_machine());
}

/// Returns null if the package needs no GPU.
hal::Device *choose_gpu(const Package &package, size_t cpu, const std::string &wanted) {
  std::vector<Executable> executables;
  for (const Package::Entry &function : package.functions)
    for (const Variant &variant : function.variants)
      executables.push_back(variant.executables[cpu]);
  bool needs_gpu = std::ranges::any_of(executables, is_for_gpu);
  if (!wanted.empty() && !(needs_gpu ? hal::driver_of(wanted) == "vulkan" : wanted == "cpu"))
    fail("expected the device that the package was compiled for, ", needs_gpu ? "vulkan" : "cpu",
         ", got ", quote(wanted));
  if (!needs_gpu) return nullptr;
  hal::Device &gpu = hal::open_device(wanted.empty() ? "vulkan" : wanted);
  for (const Executable &executable : executables)
    if (std::string unsupported_reason = gpu_unsupported_reason(executable, &gpu);
        !unsupported_reason.empty())
      fail(unsupported_reason);
  return &gpu;
}

Program load_bytes(const SharedBytes &file, const SharedPool &pool, const LoadOptions &options,
                   const LaunchObserver &observer) {
  Package package = read_package(file, pool->get());
  size_t cpu = choose_cpu(package, options.cpu);
  ProgramCode code{package.cpus, package.cpus[cpu], {}, pool->get().threads()};
  code.gpu = choose_gpu(package, cpu, options.device);
  if (code.gpu) code.device = code.gpu->info().name;
  code.fixed_state = package.fixed_state;
  code.precision = package.precision;
  std::vector<Port> variables = variable_ports(package.variables);
  for (auto &[name, signature, variants] : package.functions) {
    for (Variant &variant : variants) {
      // A mapped file may change once its own program is gone, so no other may come to use it.
      if (!options.map_file) std::ranges::for_each(variant.executables, intern_constants);
      variant.engine = load_executable(variant.executables[cpu], pool, observer, code.gpu);
    }
    code.functions.push_back(std::make_shared<Function>(name, signature, variables, variants));
  }
  return Program(std::make_shared<ProgramState>(std::move(code), package.variables));
}

} // namespace

Package package_of(const Program &program) {
  ProgramState &state = ProgramState::of(program);
  if (state.code.cpus.empty())
    fail("expected a compiled program to save, got one for the reference interpreter");
  Package package{
      state.code.cpus, {}, state.variables.current(), state.code.fixed_state, state.code.precision};
  for (const auto &function : state.code.functions) {
    for (const Variant &variant : function->variants())
      if (variant.guards.is_empty()) function->compile_other_guesses(variant, {});
    package.functions.push_back({function->name, function->signature, function->variants()});
    if (package.functions.back().variants.empty())
      fail("expected code to save for the function ", quote(function->name),
           ", got none, since it depends on ", function->undecided,
           ": pin that with `constants` or `dims` (--const, --dim), or give example inputs to "
           "`prepare` (-i)");
  }
  return package;
}

void Program::save(const std::filesystem::path &path) const {
  PackageWriter writer(package_of(*this));
  AtomicFile(path).write([&](std::ostream &file) { writer.write(file); }).commit();
}

Program load_program(const std::filesystem::path &path, const LoadOptions &options,
                     const LaunchObserver &observer) {
  return in_context(path.string(), [&] {
    SharedPool pool = make_thread_pool(options.threads);
    return load_bytes(options.map_file ? map_file_unchecked(path)
                                       : read_container(path, pool->get()),
                      pool, options, observer);
  });
}

Program load_program(const std::filesystem::path &path, const LoadOptions &options) {
  return load_program(path, options, nullptr);
}

Program load_program(std::span<const std::byte> bytes, const LoadOptions &options) {
  if (options.map_file) fail("expected a path with `map_file`, got bytes");
  std::shared_ptr<std::byte> pages = allocate_pages(std::ssize(bytes));
  std::ranges::copy(bytes, pages.get());
  return load_bytes({{reinterpret_cast<const char *>(pages.get()), bytes.size()}, pages},
                    make_thread_pool(options.threads), options, nullptr);
}

} // namespace sartor
