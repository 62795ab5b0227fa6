// Builds or loads a graph: its inputs, outputs, constants, variables and control flow.
#pragma once

#include "sartor/program.h"
#include "sartor/tensor.h"

#include <filesystem>
#include <functional>

namespace sartor {

/// A computation over tensors. Copies of a `Graph` refer to the same graph, which one thread at a
/// time may build.
class SARTOR_API Graph {
public:
  Graph();

  /// Adds an input. Each axis is a constant or a symbol, which takes its value from each run.
  Tensor input(const std::string &name, const Shape &shape, DType dtype = DType::float32);
  /// Like `input`, but also for a list, an optional, or a tensor whose rank each run decides.
  Tensor typed_input(const std::string &name, const TensorType &type);
  /// An input that defaults to a copy of `value` in the runs that leave it out.
  Tensor default_input(const std::string &name, const Array &value);
  /// A default input with a symbolic `shape`, so that runs may pass other sizes than those of
  /// `value`.
  Tensor default_input(const std::string &name, const Array &value, const Shape &shape);
  /// Adds a copy of `value`.
  Tensor constant(const Array &value);
  /// Adds the result of `load_array` as a constant, without copying it again.
  Tensor load_constant(const std::filesystem::path &path, const std::string &name = "");
  void output(const std::string &name, const Tensor &value);

  /// A tensor that keeps its value from run to run. Each use sees the assignments that were built
  /// before that use.
  Tensor variable(const std::string &name, const Array &initial);
  /// A variable that `Program::reset_state` sets to zeros, such as a recurrent layer's state.
  Tensor state_variable(const std::string &name, const Array &initial);
  /// Turns a named float constant, such as a weight of a loaded model, into a variable of that
  /// name. Existing ops then use the variable too. If `name` is already a variable, returns it.
  Tensor make_variable(const std::string &name);
  /// A variable that holds the state of a random generator, as `random_state` returns it. If a
  /// function draws from the variable and never assigns to it, each run advances it automatically.
  Tensor random_variable(const std::string &name, uint64_t seed);
  /// Assigns `value` to `variable` in each run of this function. The type and shape must match.
  void assign(const Tensor &variable, const Operand &value);
  /// The entry point called `name`, which has its own inputs, outputs and assignments. It may use
  /// any tensor of the graph, and also takes whichever inputs of other functions it needs.
  Graph function(const std::string &name) const;

  Tensor empty_list(DType dtype);
  /// An empty optional tensor, or an empty optional list if `of_list`.
  Tensor empty_optional(DType dtype, bool of_list = false);

  /// An input, an output, or any named value of the model that was loaded.
  Tensor tensor(const std::string &name) const;
  /// Attaches metadata to an input or an output. Programs and saved graphs keep it.
  void describe(const std::string &name, const PortDetails &details);
  PortDetails details(const std::string &name) const;
  /// The name of the main function, followed by the names that were passed to `function`.
  std::vector<std::string> functions() const;
  std::vector<Port> inputs() const;
  std::vector<Port> default_inputs() const;
  std::vector<Port> outputs() const;
  std::vector<Port> variables() const;
  /// The trainable constants that `make_variable` has not yet converted. Scalars and the running
  /// statistics of batch norms are left out.
  std::vector<Port> weights() const;
  /// The graph as MLIR text, for reading. Large constants are left out.
  std::string str() const;

private:
  friend struct Handles;
  explicit Graph(std::shared_ptr<GraphState> state) : state_(std::move(state)) {}

  std::shared_ptr<GraphState> state_;
  /// Empty for the main function.
  std::string function_;
};

/// Reads an ONNX, GGUF, Core ML or TOSA model, or a saved graph. A GGUF file, or a language model's
/// Hugging Face folder, gives a graph from `input_ids` to `logits`.
SARTOR_API Graph load(const std::filesystem::path &path);
/// Reads a model from memory, which is copied.
SARTOR_API Graph load(std::span<const std::byte> bytes);

/// Builds what a TOSA CUSTOM operator computes, from its inputs and its `implementation_attrs`.
using CustomOperator =
    std::function<std::vector<Tensor>(const std::vector<Tensor> &, const std::string &)>;
/// By "domain_name.operator_name".
using CustomOperators = std::map<std::string, CustomOperator>;
SARTOR_API Graph load(const std::filesystem::path &path, const CustomOperators &custom);
SARTOR_API Graph load(std::span<const std::byte> bytes, const CustomOperators &custom);

struct ImportOptions {
  /// Rounds each float16 value of a Core ML model to that type. By default they are float32.
  bool round_float16 = false;
};
SARTOR_API Graph load(const std::filesystem::path &path, const CustomOperators &custom,
                      const ImportOptions &options);
SARTOR_API Graph load(std::span<const std::byte> bytes, const CustomOperators &custom,
                      const ImportOptions &options);

using LoopCondition = std::function<Tensor(const std::vector<Tensor> &)>;
using LoopBody = std::function<std::vector<Tensor>(const std::vector<Tensor> &)>;

using CountedBody = std::function<std::vector<Tensor>(const Tensor &, const std::vector<Tensor> &)>;
using BranchBody = std::function<std::vector<Tensor>()>;

/// Returns the results of `when_true` in the runs in which `predicate` holds, and otherwise those
/// of `when_false`. Only the selected branch runs. A size on which the branches differ becomes a
/// new symbol.
SARTOR_API std::vector<Tensor> cond(const Tensor &predicate, const BranchBody &when_true,
                                    const BranchBody &when_false,
                                    std::source_location site = std::source_location::current());

/// Starting from `initial`, replaces the values by `body(index, values)` for each int64 index in
/// [lower, upper).
SARTOR_API std::vector<Tensor> for_loop(const Operand &lower, const Operand &upper,
                                        const CountedBody &body,
                                        const std::vector<Tensor> &initial);

/// Starting from `initial`, replaces the values by `body(values)` while `condition(values)` is
/// true. Both functions may use any tensor built before the loop. If `body` changes a size, it is
/// called again, with a new symbol for that size.
SARTOR_API std::vector<Tensor>
while_loop(const LoopCondition &condition, const LoopBody &body, const std::vector<Tensor> &initial,
           std::source_location site = std::source_location::current());

} // namespace sartor
