// Symbolic sizes, shapes and tensor types.
#pragma once

#include "sartor/dtype.h"

#include <concepts>
#include <map>
#include <memory>
#include <string>
#include <vector>

namespace sartor {

struct DimTerm;

/// The size of an axis: a constant, or an expression over symbols such as `(height + 1) / 2`.
///
/// Symbols stand for sizes, so they are never negative. Symbols whose names start with "?" are
/// created by the graph, for data-dependent sizes. Expressions are kept in a normal form, which
/// `==` compares: sizes that compare equal are equal for all values of the symbols, but some equal
/// sizes may compare unequal.
class SARTOR_API Dim {
public:
  Dim() = default;
  template <std::integral T>
  Dim(T value) : constant_(static_cast<int64_t>(value)) {}
  /// A symbol. The name is any text, and is never read as an expression.
  Dim(const std::string &symbol);
  Dim(const char *symbol) : Dim(std::string(symbol)) {}

  static Dim min(const Dim &a, const Dim &b);
  static Dim max(const Dim &a, const Dim &b);
  /// The size that `a` and `b` broadcast to: `b` where `a` is 1, and otherwise `a`.
  static Dim broadcast(const Dim &a, const Dim &b);

  bool is_constant() const { return terms_ == nullptr; }
  /// The value of a constant; an error for any other size.
  int64_t value() const;
  /// The name of a plain symbol; empty for any other size.
  std::string symbol() const;
  /// Replaces the symbols that `values` names.
  Dim substitute(const std::map<std::string, int64_t> &values) const;
  std::string str() const;

  friend SARTOR_API Dim operator+(const Dim &a, const Dim &b);
  friend SARTOR_API Dim operator-(const Dim &a, const Dim &b);
  friend SARTOR_API Dim operator*(const Dim &a, const Dim &b);
  /// Rounds down.
  friend SARTOR_API Dim operator/(const Dim &a, const Dim &b);
  /// Has the sign of `b`.
  friend SARTOR_API Dim operator%(const Dim &a, const Dim &b);
  friend SARTOR_API bool operator==(const Dim &a, const Dim &b);

private:
  friend struct Polynomial;

  int64_t constant_ = 0;
  std::shared_ptr<const std::vector<DimTerm>> terms_;
};

using Shape = std::vector<Dim>;

/// How many tensors a value holds.
enum class Container : uint8_t { tensor = 0, list = 1, optional = 2, optional_list = 3 };

/// An `unknown` rank is decided by each run. `free` is for a list or an optional that holds no
/// tensor yet, and so fits any rank.
enum class RankKind : uint8_t { known = 0, unknown = 1, free = 2 };

/// Stands in the shape of a list or an optional for a size that differs from tensor to tensor.
constexpr int64_t varying_size = -1;

struct SARTOR_API TensorType {
  DType dtype = DType::float32;
  /// Empty unless the rank is known.
  Shape shape;
  Container container = Container::tensor;
  RankKind rank_kind = RankKind::known;

  bool is_tensor() const { return container == Container::tensor; }
  bool is_list() const {
    return container == Container::list || container == Container::optional_list;
  }
  bool is_optional() const {
    return container == Container::optional || container == Container::optional_list;
  }
  bool is_ranked() const { return rank_kind == RankKind::known; }

  /// For example "float32[batch, 784]", "int64[*]" for an unknown rank, or "list<bool[-1, 4]>".
  std::string str() const;
  bool operator==(const TensorType &) const = default;
};

/// An input or an output of a graph or a program.
struct Port {
  std::string name;
  TensorType type;
};

} // namespace sartor
