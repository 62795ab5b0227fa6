// One entry point of a program: its signature, and its variants. A variant is the function compiled
// under a set of guards on the inputs, and is reused while they hold.
//
// A slot is an index into the function's own order of ports, which is the same for all variants.
// The input slots are the inputs, the default inputs and then the variables. The output slots are
// the outputs and then the variables.
#pragma once

#include "runtime/exec/engine.h"
#include "runtime/exec/executable.h"
#include "runtime/exec/guards.h"
#include "runtime/memory/object_pool.h"
#include "runtime/memory/output_memory.h"
#include "support/details.h"

#include <unordered_map>

namespace sartor {

/// A function's ports (its named inputs and outputs) as callers see them, without the variables.
struct Signature {
  /// A default input has a value of its own, so a run may leave it out.
  std::vector<Port> inputs, default_inputs, outputs;
  DetailsByPort details = {};
  /// Whether a run may pass shapes that break the declared ones but fit `relaxed_ports`.
  bool is_relaxable = false;
};

struct Variant {
  Guards guards;
  /// One for each of the program's CPUs; none for the interpreter.
  std::vector<Executable> executables;
  std::shared_ptr<Engine> engine = nullptr;
};

/// Returns a variant without an engine if compiling needs actual inputs and the request has none.
using VariantCompiler = std::function<Variant(const VariantRequest &)>;

/// Finds ports by name, in constant time. The ports must outlive it.
class PortIndex {
public:
  explicit PortIndex(const std::vector<Port> &ports);

  /// The port's position, or -1. It tries `guess` first, since most callers keep the ports' order.
  int find(std::string_view name, size_t guess = 0) const;

  const std::vector<Port> &ports;

private:
  std::unordered_map<std::string_view, int> positions_;
};

/// Memory that one run leaves for the next to reuse.
struct Workspace {
  PoolAllocator pool_allocator;
  std::vector<OutputMemory> output_memory;
};

class Function {
public:
  /// A variant, with the function's slot for each of its engine's ports.
  struct Wired : Variant {
    std::vector<int> input_slots, output_slots;

    /// Given a value for each input slot, returns the value for each of the engine's inputs.
    RunVector<InputValue> inputs_among(std::span<const InputValue> slots) const;
  };

  /// `variables` are named as the engines' ports are, by `variable_port_name`. Without a
  /// `compiler`, no variants can be added.
  Function(std::string name, Signature signature, const std::vector<Port> &variables,
           std::vector<Variant> variants, VariantCompiler compiler = nullptr);

  /// Returns one value for each input slot. The variables, and the inputs that are not given, are
  /// marked as left out. Throws on an unknown or repeated name.
  RunVector<InputValue> arrange(std::span<const NamedInput> inputs) const;
  /// Finds the variant for these values of the input slots, or compiles it. Throws if they do not
  /// fit the ports, or if no variant serves them and there is no compiler. Thread-safe.
  std::shared_ptr<const Wired> variant_for(std::span<const InputValue> slots,
                                           const Findings &findings);
  /// Adds to `findings` what `error`, from a run of `variant`, reveals. Returns whether another
  /// variant may succeed.
  static bool learn(const Variant &variant, const Error &error, Findings &findings);
  /// Compiles a limited number of variants for other outcomes of the `Guards::guesses` of `first`,
  /// since a package cannot compile them later. It tries 1 for a guess of 0, and 0 for any other.
  /// `slots` may be empty if `first` has no guards on its inputs. Does nothing without a compiler.
  void compile_other_guesses(const Variant &first, std::span<const InputValue> slots);
  /// The variants held now, most recently used first. Their number is limited, so compiling one may
  /// evict the last.
  std::vector<Variant> variants() const;
  /// Whether a run may change a variable.
  bool may_assign() const { return may_assign_; }

  const std::string name;
  const Signature signature;
  const PortIndex input_index{signature.inputs}, default_index{signature.default_inputs},
      output_index{signature.outputs};
  /// If there is no variant yet, describes what compilation needs from the first run, for error
  /// messages.
  std::string undecided;
  ObjectPool<Workspace> workspaces;

private:
  std::shared_ptr<const Wired> wire(Variant variant) const;
  /// Whether the signature is relaxable and the values break its declared shapes.
  bool needs_relaxing(std::span<const InputValue> slots) const;
  void expect_inputs(const std::vector<Port> &ports, std::span<const InputValue> slots) const;
  bool serves(const Wired &variant, std::span<const InputValue> slots) const;
  std::shared_ptr<const Wired> find(std::span<const InputValue> slots, const Findings &findings);
  std::shared_ptr<const Wired> find_or_compile(std::span<const InputValue> slots,
                                               const Findings &findings);
  std::shared_ptr<const Wired> compile(std::span<const InputValue> slots, const Findings &findings);
  [[noreturn]] void refuse_other_values(std::span<const InputValue> slots,
                                        const Findings &findings) const;
  bool is_default(size_t slot) const;

  std::vector<Port> input_slots_, output_slots_;
  VariantCompiler compiler_;
  bool may_assign_ = false;
  /// Set if a single variant serves every run whose inputs are valid for the model.
  std::shared_ptr<const Wired> only_;
  /// Most recently used first.
  std::vector<std::shared_ptr<const Wired>> variants_;
  PerProcess<std::mutex> compiling_;
};

} // namespace sartor
