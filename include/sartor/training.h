// Optimisers and checkpoints; see docs/training.md.
#pragma once

#include "sartor/graph.h"
#include "sartor/program.h"

namespace sartor {

struct SgdOptions {
  double momentum = 0;
  /// Adds this multiple of each variable to its gradient.
  double weight_decay = 0;
  bool nesterov = false;
};

struct AdamOptions {
  double beta1 = 0.9;
  double beta2 = 0.999;
  double epsilon = 1e-8;
  /// Adds this multiple of each variable to its gradient.
  double weight_decay = 0;
};

struct AdamwOptions {
  double beta1 = 0.9;
  double beta2 = 0.999;
  double epsilon = 1e-8;
  /// Decoupled weight decay: subtracts weight_decay * learning_rate * variable.
  double weight_decay = 0.01;
};

/// Each optimiser makes every run of `function` update `variables` by their `gradients`, and keeps
/// its own state in new variables. The learning rate is a number, or a scalar tensor such as an
/// input.
SARTOR_API void sgd(Graph &function, const std::vector<Tensor> &variables,
                    const std::vector<Tensor> &gradients, const Operand &learning_rate,
                    const SgdOptions &options = {});
SARTOR_API void adam(Graph &function, const std::vector<Tensor> &variables,
                     const std::vector<Tensor> &gradients, const Operand &learning_rate,
                     const AdamOptions &options = {});
SARTOR_API void adamw(Graph &function, const std::vector<Tensor> &variables,
                      const std::vector<Tensor> &gradients, const Operand &learning_rate,
                      const AdamwOptions &options = {});

/// Writes all variables as they are between two runs, as safetensors. It replaces `path` only once
/// the whole file is on the disk.
SARTOR_API void save_checkpoint(const Program &program, const std::filesystem::path &path);
/// Sets all variables. If the file's names, types or shapes differ, throws and changes nothing.
SARTOR_API void load_checkpoint(Program &program, const std::filesystem::path &path);

} // namespace sartor
