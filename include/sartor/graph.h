#pragma once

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
  /// Adds a copy of `value`.
  Tensor constant(const Array &value);
  /// Adds what `load_array` gives, without a copy. The file must not change until the graph is
  /// compiled.
  Tensor load_constant(const std::filesystem::path &path, const std::string &name = "");
  void output(const std::string &name, const Tensor &value);

  /// An input, an output, or any named value of the model that was loaded.
  Tensor tensor(const std::string &name) const;
  std::vector<Port> inputs() const;
  std::vector<Port> outputs() const;
  /// The graph as MLIR text, for reading. Large constants are left out.
  std::string str() const;

private:
  friend struct Handles;
  explicit Graph(std::shared_ptr<GraphState> state) : state_(std::move(state)) {}

  std::shared_ptr<GraphState> state_;
};

/// Reads an ONNX model. The file and its external data are mapped, and must not change until the
/// graph is compiled.
SARTOR_API Graph load(const std::filesystem::path &path);
/// Reads a model from memory, which is copied.
SARTOR_API Graph load(std::span<const std::byte> bytes);

using LoopCondition = std::function<Tensor(const std::vector<Tensor> &)>;
using LoopBody = std::function<std::vector<Tensor>(const std::vector<Tensor> &)>;

/// Replaces `initial` by `body(initial)` for as long as `condition` gives true. Both functions are
/// called once, to build the loop, and may use any tensor built before it.
SARTOR_API std::vector<Tensor>
while_loop(const LoopCondition &condition, const LoopBody &body, const std::vector<Tensor> &initial,
           std::source_location site = std::source_location::current());

} // namespace sartor
