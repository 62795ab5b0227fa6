// The vocabulary in which rules write ONNX nodes.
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

/// The type in which every runtime has kernels for values of `dtype`, and which holds them all.
/// uint64 becomes int64, which keeps its bits and not its order.
DType carrier_of(DType dtype);

class Emitter {
public:
  /// Generated names keep clear of `reserved`.
  explicit Emitter(std::set<std::string> reserved) : taken_(std::move(reserved)) {}

  /// What a tensor has become, or nothing for an empty handle.
  Value operator()(const Tensor &tensor) const;
  Values operator()(const std::vector<Tensor> &tensors) const;
  /// The same, in its carrier type.
  Value carried(const Tensor &tensor) { return cast((*this)(tensor), carrier_of(tensor.dtype())); }
  /// Also makes these values the source of those of `symbols` that are sizes of the tensors.
  void define(const std::vector<Tensor> &tensors, const Values &values, const Shape &symbols = {});

  /// The result has the type of the first input.
  Value op(const std::string &type, const Values &inputs, Attributes attributes = {});
  Value op(DType result, const std::string &type, const Values &inputs, Attributes attributes = {});
  Values op(const std::vector<DType> &results, const std::string &type, const Values &inputs,
            Attributes attributes = {});
  Value test(const std::string &type, const Values &inputs) {
    return op(DType::boolean, type, inputs);
  }
  Value where(const Value &condition, const Value &x, const Value &y);
  /// ONNX's own cast, which leaves open what a float beyond an integer type gives.
  Value cast(const Value &x, DType dtype);
  Value reshape(const Value &x, const Shape &shape);

  /// `name` is a wish, which a large array gets if it is free.
  Value constant(const Array &array, const std::string &name = "");
  Value number(double value, DType dtype);
  Value integer(int64_t value) { return constant(Array::scalar(value)); }
  Value integers(const Ints &values) { return constant(Array::from(values)); }

  /// An int64 vector.
  Value sizes(const Shape &shape);
  /// An int64 scalar.
  Value size(const Dim &size);
  /// The symbol is one element of `source`, or else one size of it.
  void bind(const std::string &symbol, const Value &source, int64_t index, bool is_element);

  /// `fill` adds the subgraph's nodes, and gives its outputs, which have `types`.
  std::shared_ptr<const GraphProto> subgraph(const std::vector<TensorType> &inputs,
                                             const std::vector<TensorType> &types,
                                             const std::function<Values(const Values &)> &fill);
  /// Makes what the current graph gives depend on a node that fails unless `flag`, a vector of one.
  void fail_unless(const Value &flag);
  Value after_failure(const Value &value, const TensorType &type);

  void need_opset(int64_t opset) { opset_ = std::max(opset_, opset); }
  /// Asks for the opset that has the type.
  void need_type(DType dtype);
  int64_t opset() const { return opset_; }
  GraphProto &main_graph() { return scopes_.front().graph; }

  /// Of the nodes that are added.
  std::string source_loc;

private:
  struct Scope {
    GraphProto graph;
    /// Vectors of one element, by the size's text.
    std::map<std::string, std::pair<Dim, Value>> sizes;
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
