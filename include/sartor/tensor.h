// Handles to the values of a graph, and the argument types of op builders.
#pragma once

#include "sartor/array.h"
#include "sartor/dim.h"

#include <optional>
#include <source_location>
#include <variant>

namespace sartor {

class Graph;
class GraphState;
class Operand;

/// A value in a graph. It holds no elements, and keeps its graph alive.
class SARTOR_API Tensor {
public:
  /// A null tensor, which stands for an omitted optional operand.
  Tensor() = default;

  /// The tensor's graph, as a handle to the main function.
  Graph graph() const;
  const TensorType &type() const;
  DType dtype() const { return type().dtype; }
  /// Throws if the rank is not known.
  const Shape &shape() const;
  int64_t rank() const { return static_cast<int64_t>(shape().size()); }
  /// The size of an axis; a negative axis counts from the end.
  const Dim &dim(int64_t axis) const;

  explicit operator bool() const { return value_ != nullptr; }
  /// Whether both are the same value of the same graph.
  bool is(const Tensor &other) const { return value_ == other.value_; }

  friend SARTOR_API Tensor operator+(const Operand &a, const Operand &b);
  friend SARTOR_API Tensor operator-(const Operand &a, const Operand &b);
  friend SARTOR_API Tensor operator*(const Operand &a, const Operand &b);
  friend SARTOR_API Tensor operator/(const Operand &a, const Operand &b);
  friend SARTOR_API Tensor operator-(const Operand &x);

private:
  friend struct Handles;

  std::shared_ptr<GraphState> graph_;
  void *value_ = nullptr;
};

/// An op's operand: a tensor, an array, or a number or size that takes the other operands' element
/// type. It also records the caller's file and line, for error messages.
class Operand {
public:
  using Value = std::variant<Tensor, Array, Dim, double>;
  using Site = std::source_location;

  /// Leaves an optional operand out.
  Operand() = default;
  Operand(Tensor tensor, Site site = Site::current()) : value(std::move(tensor)), site(site) {}
  Operand(Array array, Site site = Site::current()) : value(std::move(array)), site(site) {}
  Operand(Dim size, Site site = Site::current()) : value(std::move(size)), site(site) {}
  template <std::integral T>
  Operand(T number, Site site = Site::current()) : value(Dim(number)), site(site) {}
  template <std::floating_point T>
  Operand(T number, Site site = Site::current()) : value(static_cast<double>(number)), site(site) {}

  Value value;
  Site site;
};

/// One axis, several, or by default all of them. Negative axes count from the end.
class Axes {
public:
  Axes() = default;
  Axes(int64_t axis) : list(std::vector{axis}) {}
  Axes(std::initializer_list<int64_t> axes) : list(axes) {}
  Axes(std::vector<int64_t> axes) : list(std::move(axes)) {}

  std::optional<std::vector<int64_t>> list;
};

} // namespace sartor
