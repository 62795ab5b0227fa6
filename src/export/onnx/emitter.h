// The builder through which export rules add nodes to an ONNX graph.
#pragma once

#include "export/onnx/proto.h"
#include "graph/rules.h"
#include "support/shape/polynomial.h"

#include <deque>
#include <set>

namespace sartor::onnx_out {

/// A value of the ONNX graph. One without a name is an optional input that is left out.
struct Value {
  std::string name = {};
  DType dtype = DType::float32;
};
using Values = std::vector<Value>;

/// The "carrier" of `dtype`: a type that can hold all its values, and for which every ONNX runtime
/// has kernels. uint64 is carried as int64, which preserves its bits but not its ordering.
DType carrier_of(DType dtype);

class Emitter {
public:
  /// Generated names avoid those in `reserved`.
  explicit Emitter(std::set<std::string> reserved) : taken_(std::move(reserved)) {}

  /// The ONNX value that `define` gave the tensor; throws if there is none. An empty handle gives
  /// an omitted input.
  Value operator()(const Tensor &tensor) const;
  Values operator()(const std::vector<Tensor> &tensors) const;
  /// The ONNX value of `tensor`, cast to its carrier type.
  Value carried(const Tensor &tensor) { return cast((*this)(tensor), carrier_of(tensor.dtype())); }
  /// Maps `tensors` to `values`. Each of `symbols` that is a dimension of one of the tensors is
  /// bound to that dimension of its value.
  void define(const std::vector<Tensor> &tensors, const Values &values, const Shape &symbols = {});

  /// Adds a node of the ONNX op `type` to the current graph. In this form, the result has the
  /// element type of the first input.
  Value op(const std::string &type, const Values &inputs, Attributes attributes = {});
  Value op(DType result, const std::string &type, const Values &inputs, Attributes attributes = {});
  Values op(const std::vector<DType> &results, const std::string &type, const Values &inputs,
            Attributes attributes = {});
  /// An op with a bool result, such as "Equal".
  Value test(const std::string &type, const Values &inputs) {
    return op(DType::boolean, type, inputs);
  }
  Value where(const Value &condition, const Value &x, const Value &y);
  /// A plain ONNX Cast, whose result is undefined for a float outside an integer type's range.
  Value cast(const Value &x, DType dtype);
  Value reshape(const Value &x, const Shape &shape);

  /// An initializer of the main graph, named `name` if that is free. Equal small arrays share one.
  Value constant(const Array &array, const std::string &name = "");
  Value number(double value, DType dtype);
  Value integer(int64_t value) { return constant(Array::scalar(value)); }
  Value integers(const Ints &values) { return constant(Array::from(values)); }

  /// Computes `shape` at run time, as an int64 vector.
  Value sizes(const Shape &shape);
  /// Computes `size` at run time, as an int64 scalar.
  Value size(const Dim &size);
  /// Binds `symbol` to element `index` of `source` if `is_element`, and otherwise to its dimension
  /// `index`.
  void bind(const std::string &symbol, const Value &source, int64_t index, bool is_element);

  /// Builds a subgraph. `fill` adds its nodes and returns its outputs, which have `types`.
  std::shared_ptr<const GraphProto> subgraph(const std::vector<TensorType> &inputs,
                                             const std::vector<TensorType> &types,
                                             const std::function<Values(const Values &)> &fill);
  /// Emulates an assertion: adds a node that fails unless `flag`, a one-element vector, is true.
  void fail_unless(const Value &flag);
  /// `value`, made to depend on the current graph's `fail_unless` nodes so that a runtime cannot
  /// drop them. Call it on each output. A list or an optional is unchanged.
  Value after_failure(const Value &value, const TensorType &type);

  void need_opset(int64_t opset) { opset_ = std::max(opset_, opset); }
  /// Raises the opset to one that supports `dtype`.
  void need_type(DType dtype);
  int64_t opset() const { return opset_; }
  GraphProto &main_graph() { return scopes_.front().graph; }

  /// The source location given to the nodes that are added next.
  std::string source_loc;

private:
  struct Scope {
    GraphProto graph;
    /// The sizes computed so far, as one-element vectors, keyed by the expression's text.
    std::map<std::string, std::pair<Dim, Value>> sizes;
    /// The sum of the `fail_unless` nodes, which is [0] in a run that passes them. Unnamed if there
    /// are none.
    Value failure;
  };
  struct Source {
    Value value;
    int64_t index;
    bool is_element;
  };

  std::string fresh_name(const std::string &stem);
  Value size_vector(const Dim &size);
  Value evaluate(const Dim &size);
  Value evaluate(const DimAtom &atom);

  std::deque<Scope> scopes_{1};
  std::unordered_map<const void *, Value> values_;
  std::map<std::string, Source> sources_;
  std::map<std::string, Value> small_constants_;
  std::set<std::string> taken_;
  int64_t opset_ = 21;
};

} // namespace sartor::onnx_out
