// The implementation behind a `Program`: its code, its variables and its queue of runs.
#pragma once

#include "runtime/exec/function.h"
#include "runtime/exec/run_queue.h"
#include "runtime/state/variables.h"
#include "sartor/program.h"

namespace sartor {

/// What a program shares with its clones.
struct ProgramCode {
  /// The CPUs that each variant is compiled for, best first. Empty for the interpreter.
  std::vector<std::string> cpus = {};
  /// The entry of `cpus` whose code runs.
  std::string cpu = {};
  std::vector<std::shared_ptr<Function>> functions = {};
  int threads;
  /// As `Program::device` gives it.
  std::string device = "cpu";
  /// Null for a CPU program, and also for a GPU program if this machine lacks the GPU.
  hal::Device *gpu = nullptr;
  /// The names of the variables that hold state of a fixed shape; see `Variables`.
  std::vector<std::string> fixed_state = {};
  /// As in `CompileOptions`.
  std::string precision = "exact";
};

class ProgramState {
public:
  ProgramState(ProgramCode code, const NamedArrays &variables)
      : code(std::move(code)), variables(variables, this->code.fixed_state, this->code.gpu) {}

  static ProgramState &of(const Program &program) { return *program.state_; }

  /// Throws if no function has that name.
  Function &function(std::string_view name) const;
  /// Thread-safe, but runs that may assign variables take turns. A run that throws changes no
  /// variable. It does not allocate when called in the `PoolAllocator::Scope` of a `Workspace` that
  /// has already served a similar run.
  void run(Function &function, std::span<const NamedInput> inputs, OutputSink &outputs);
  /// Also converts the pixels given for image inputs, and returns arrays that the caller owns.
  NamedValues run(Function &function, const NamedValues &inputs);
  NamedValues run(Function &function, const NamedArrays &inputs);
  /// Checks `inputs`, and compiles the variants that a run on them may need, without running any
  /// step.
  void prepare(Function &function, const NamedValues &inputs);

  const ProgramCode code;
  Variables variables;
  /// Declared last, so that it is destroyed first: its jobs use the other members.
  PerProcess<RunQueue<std::packaged_task<void()>>> queue;
};

} // namespace sartor
