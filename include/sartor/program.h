// Runs compiled programs, and saves and loads them as packages (.sartor files).
#pragma once

#include "sartor/array.h"
#include "sartor/details.h"
#include "sartor/devices.h"
#include "sartor/dim.h"

#include <filesystem>
#include <future>

namespace sartor {

class ProgramState;

/// The function that every graph has.
inline constexpr std::string_view main_function = "main";
/// The int64 variable that holds the length of the states that grow; see `bind_state`. Setting it
/// to 0 clears all state.
inline constexpr std::string_view state_length = "state length";

/// A compiled graph. It runs at any value of its symbols, and from several threads at once. Copies
/// of a `Program` share its variables.
class SARTOR_API Program {
public:
  /// Programs come from `compile` and `load_program`.
  explicit Program(std::shared_ptr<ProgramState> state) : state_(std::move(state)) {}

  /// Returns the outputs in the graph's order, in arrays that the caller owns. Runs that assign to
  /// variables are serialised, and a failed run changes no variable.
  NamedArrays run(const NamedArrays &inputs, std::string_view function = main_function) const;
  /// Like `run`, for a function whose inputs or outputs include lists or optionals.
  NamedValues run_values(const NamedValues &inputs,
                         std::string_view function = main_function) const;

  /// Copies the inputs and returns at once. Asynchronous runs execute one at a time, in the order
  /// of these calls. Destroying the last copy of the program waits for them.
  std::future<NamedArrays> run_async(const NamedArrays &inputs,
                                     std::string_view function = main_function) const;
  std::future<NamedValues> run_values_async(const NamedValues &inputs,
                                            std::string_view function = main_function) const;

  /// Compiles the variant (the specialisation of the function) that a run on these inputs would
  /// need, without running it.
  void prepare(const NamedValues &inputs, std::string_view function = main_function) const;
  /// Writes a package of the variants compiled so far and the variables' current values. It
  /// replaces `path` only once the whole file is written.
  void save(const std::filesystem::path &path) const;

  std::vector<std::string> functions() const;
  const std::vector<Port> &inputs(std::string_view function = main_function) const &;
  /// The inputs that a run may leave out.
  const std::vector<Port> &default_inputs(std::string_view function = main_function) const &;
  const std::vector<Port> &outputs(std::string_view function = main_function) const &;
  /// The details of the input or output called `name`.
  PortDetails details(const std::string &name, std::string_view function = main_function) const;
  /// The maximum number of threads that one run uses, including the caller's.
  int threads() const;
  /// The instruction sets that the program has code for, best first, and the one in use.
  const std::vector<std::string> &cpus() const &;
  const std::string &cpu() const &;
  /// "cpu", "reference", or the GPU that it runs on, such as "vulkan:0".
  const std::string &device() const &;
  /// The `precision` that it was compiled with: "exact" or "fast".
  std::string precision() const;
  /// The kernels of the variants compiled so far, in order.
  std::vector<KernelPlacement> placement(std::string_view function = main_function) const;

  /// Copies of the variables' current values.
  NamedArrays variables() const;
  /// Copies `value`, which must have the variable's type and shape.
  void set_variable(const std::string &name, const Array &value);
  /// Like `set_variable`, for several variables. If any value is rejected, no variable changes.
  void set_variables(const NamedArrays &values);
  /// A copy of one variable's current value.
  Array variable(const std::string &name) const;
  /// A program that shares code and constants with this one, and has its own variables.
  Program clone() const;
  /// Starts a new sequence: clears all the state that `bind_state` or `state_variable` made, and a
  /// Core ML model's states. Other variables keep their values.
  void reset_state();

  // On a temporary program these return copies, since a reference would dangle.
  std::vector<Port> inputs(std::string_view function = main_function) const && {
    return inputs(function);
  }
  std::vector<Port> default_inputs(std::string_view function = main_function) const && {
    return default_inputs(function);
  }
  std::vector<Port> outputs(std::string_view function = main_function) const && {
    return outputs(function);
  }
  std::vector<std::string> cpus() const && { return cpus(); }
  std::string cpu() const && { return cpu(); }
  std::string device() const && { return device(); }

private:
  friend class ProgramState;

  std::shared_ptr<ProgramState> state_;
};

struct LoadOptions {
  /// 0 gives one for each physical core that the process's affinity mask and cgroup allow.
  int threads = 0;
  /// One of the package's instruction sets; by default, the best that this machine has.
  std::string cpu = {};
  /// For a package that was compiled for a GPU: "vulkan:N", or by default the best one.
  std::string device = {};
  /// Memory-maps the file, so that processes share its weights. The file must then not be modified
  /// while the program exists; replacing it with `save` is safe.
  bool map_file = false;
};

/// Reads a package. A package holds native code: trust it as you would a library.
SARTOR_API Program load_program(const std::filesystem::path &path, const LoadOptions &options = {});
/// Reads a package from memory, which is copied.
SARTOR_API Program load_program(std::span<const std::byte> bytes, const LoadOptions &options = {});

} // namespace sartor
