// One entry of a program: its ports, and the variants that serve its runs.
#pragma once

#include "runtime/exec/engine.h"
#include "runtime/exec/executable.h"
#include "runtime/exec/guards.h"
#include "runtime/memory/object_pool.h"
#include "runtime/memory/output_memory.h"
#include "support/details.h"

namespace sartor {

/// What callers see of a function, which is nothing of the variables.
struct Signature {
  std::vector<Port> inputs, default_inputs, outputs;
  DetailsByPort details = {};
  /// Whether a run may give shapes that only fit the `relaxed_ports` of the inputs.
  bool is_relaxable = false;
};

struct Variant {
  Guards guards;
  /// One for each of the program's CPUs; none for the interpreter.
  std::vector<Executable> executables;
  std::shared_ptr<Engine> engine = nullptr;
};

/// Gives a variant without an engine where the request has no inputs, and needs them.
using VariantCompiler = std::function<Variant(const VariantRequest &)>;

/// What one run keeps for the next.
struct Workspace {
  PoolAllocator pool_allocator;
  std::vector<OutputMemory> output_memory;
};

class Function {
public:
  /// A variant, with the function's slot for each of its engine's ports.
  struct Wired : Variant {
    std::vector<int> input_slots, output_slots;

    /// One for each of the engine's inputs.
    RunVector<InputValue> inputs_among(std::span<const InputValue> slots) const;
  };

  /// `variables` are named as the engines' ports are. Without `compiler`, the variants are all
  /// that there will be.
  Function(std::string name, Signature signature, const std::vector<Port> &variables,
           std::vector<Variant> variants, VariantCompiler compiler = nullptr);

  /// One value for each slot: the inputs, the default inputs, and then the variables, left out.
  /// Refuses a name that is unknown or comes twice.
  RunVector<InputValue> arrange(std::span<const NamedInput> inputs) const;
  /// Compiles it if need be. An output slot counts the outputs, and then the variables.
  std::shared_ptr<const Wired> variant_for(std::span<const InputValue> slots,
                                           const Findings &findings);
  /// Notes what `error`, from a run of `variant`, shows. Gives whether another variant may succeed.
  static bool learn(const Variant &variant, const Error &error, Findings &findings);
  /// Compiles the variants for the other outcomes of the guesses of `first`, since a package cannot
  /// do so later. `slots` is empty where `first` has no conditions on its inputs.
  void compile_other_guesses(const Variant &first, std::span<const InputValue> slots);
  /// Those compiled so far.
  std::vector<Variant> variants() const;
  bool may_assign() const { return may_assign_; }

  const std::string name;
  const Signature signature;
  /// Where there is no variant yet, what the first run will decide.
  std::string undecided;
  ObjectPool<Workspace> workspaces;

private:
  std::shared_ptr<const Wired> wire(Variant variant) const;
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
  /// Set where one variant serves every run that keeps the model's rules.
  std::shared_ptr<const Wired> only_;
  /// The one that was used last comes first.
  std::vector<std::shared_ptr<const Wired>> variants_;
  PerProcess<std::mutex> compiling_;
};

} // namespace sartor
