#pragma once

#include "runtime/exec/function.h"
#include "runtime/exec/run_queue.h"
#include "runtime/state/variables.h"
#include "sartor/program.h"

namespace sartor {

/// What a program shares with its clones.
struct ProgramCode {
  /// Those that each variant is compiled for, the best first. None for the interpreter.
  std::vector<std::string> cpus = {};
  /// The one whose code runs.
  std::string cpu = {};
  std::vector<std::shared_ptr<Function>> functions = {};
  int threads;
  /// As `Program::device` gives it.
  std::string device = "cpu";
  /// Null for a program that is compiled for a GPU which this machine lacks, too.
  vulkan::Device *gpu = nullptr;
  /// The variables that hold state of a fixed shape.
  std::vector<std::string> fixed_state = {};
};

class ProgramState {
public:
  ProgramState(ProgramCode code, const NamedArrays &variables)
      : code(std::move(code)), variables(variables, this->code.fixed_state, this->code.gpu) {}

  static ProgramState &of(const Program &program) { return *program.state_; }

  Function &function(std::string_view name) const;
  /// Allocates nothing in the `PoolAllocator::Scope` of a workspace that has served such a run.
  void run(Function &function, std::span<const NamedInput> inputs, OutputSink &outputs);
  NamedValues run(Function &function, const NamedValues &inputs);
  void prepare(Function &function, const NamedValues &inputs);

  const ProgramCode code;
  Variables variables;
  /// Last, since its jobs use the rest until it is destroyed.
  PerProcess<RunQueue<std::packaged_task<void()>>> queue;
};

} // namespace sartor
