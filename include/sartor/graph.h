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
  /// Also for a list, an optional, or a tensor whose rank each run decides.
  Tensor typed_input(const std::string &name, const TensorType &type);
  /// An input that is a copy of `value` in the runs that leave it out.
  Tensor default_input(const std::string &name, const Array &value);
  /// The same, where a run that gives it may choose the sizes for which `shape` has symbols.
  Tensor default_input(const std::string &name, const Array &value, const Shape &shape);
  /// Adds a copy of `value`.
  Tensor constant(const Array &value);
  /// Adds what `load_array` gives, without a second copy.
  Tensor load_constant(const std::filesystem::path &path, const std::string &name = "");
  void output(const std::string &name, const Tensor &value);

  /// A tensor that keeps its value from run to run. Each use of it reads what the assignments built
  /// before that use have left.
  Tensor variable(const std::string &name, const Array &initial);
  /// A variable that `Program::reset_state` sets to zeros, such as a recurrent layer's state.
  Tensor state_variable(const std::string &name, const Array &initial);
  /// Turns a named constant of floats, such as a weight of a loaded model, into a variable of that
  /// name, for the ops built so far too. A name that is a variable's gives that variable.
  Tensor make_variable(const std::string &name);
  /// A variable that holds the state of a random generator, as `random_state` gives it. Each run of
  /// a function that draws from it and never assigns to it advances it.
  Tensor random_variable(const std::string &name, uint64_t seed);
  /// In each run of this function, gives `variable` a value of the same type and shape.
  void assign(const Tensor &variable, const Operand &value);
  /// The entry of this name, which has its own inputs, outputs and assignments. It may use every
  /// tensor of the graph, and takes the inputs of other functions that it needs.
  Graph function(const std::string &name) const;

  Tensor empty_list(DType dtype);
  /// An optional that holds nothing, in place of a tensor or a list.
  Tensor empty_optional(DType dtype, bool of_list = false);

  /// An input, an output, or any named value of the model that was loaded.
  Tensor tensor(const std::string &name) const;
  /// Notes more of an input or an output than its type. Programs and saved graphs keep it.
  void describe(const std::string &name, const PortDetails &details);
  PortDetails details(const std::string &name) const;
  /// The names that `function` has been given, after the main one's.
  std::vector<std::string> functions() const;
  std::vector<Port> inputs() const;
  std::vector<Port> default_inputs() const;
  std::vector<Port> outputs() const;
  std::vector<Port> variables() const;
  /// The trainable constants that `make_variable` has not taken. It leaves out scalars and the
  /// running statistics of batch norms.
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

/// Reads an ONNX, Core ML or TOSA model, or a saved graph.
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

/// Gives what `when_true` builds in the runs in which `predicate` holds, and otherwise what
/// `when_false` builds. Only that branch runs. A size on which they differ becomes a new symbol.
SARTOR_API std::vector<Tensor> cond(const Tensor &predicate, const BranchBody &when_true,
                                    const BranchBody &when_false,
                                    std::source_location site = std::source_location::current());

/// Replaces `initial` by `body(index, initial)` for each int64 index from `lower` up to `upper`.
SARTOR_API std::vector<Tensor> for_loop(const Operand &lower, const Operand &upper,
                                        const CountedBody &body,
                                        const std::vector<Tensor> &initial);

/// Replaces `initial` by `body(initial)` for as long as `condition` gives true. Both functions may
/// use any tensor built before the loop. Where `body` changes a size, it is called again, with a
/// new symbol for that size.
SARTOR_API std::vector<Tensor>
while_loop(const LoopCondition &condition, const LoopBody &body, const std::vector<Tensor> &initial,
           std::source_location site = std::source_location::current());

} // namespace sartor
