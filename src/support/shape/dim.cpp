// Arithmetic on symbolic sizes.
#include "sartor/dim.h"

#include "support/integer.h"
#include "support/shape/polynomial.h"
#include "support/shape/shape.h"

namespace sartor {
namespace {

using Kind = DimAtom::Kind;

/// The terms of `dim`, with the constant as a term without factors.
std::vector<DimTerm> all_terms(const Dim &dim) {
  Polynomial sum = Polynomial::of(dim);
  if (sum.constant != 0) sum.terms.push_back({sum.constant, {}});
  return sum.terms;
}

/// Divides `term` in place, or leaves it as it is.
bool divide_exactly(DimTerm &term, const DimTerm &divisor) {
  DimTerm quotient{floor_divide(term.coefficient, divisor.coefficient), term.factors};
  if (checked_multiply(quotient.coefficient, divisor.coefficient) != term.coefficient) return false;
  for (const auto &factor : divisor.factors) {
    auto match = std::ranges::find(quotient.factors, factor->text, &DimAtom::text);
    if (match == quotient.factors.end()) return false;
    quotient.factors.erase(match);
  }
  term = quotient;
  return true;
}

/// For a `remainder` in which nothing more divides by `divisor`.
Dim quotient_atom(const Dim &remainder, const Dim &divisor) {
  if (remainder == 0 || (remainder.is_constant() && divisor.is_constant()))
    return divisor.is_constant() ? floor_divide(remainder.value(), divisor.value()) : 0;
  // (x / m + c) / n is (x + c * m) / (m * n), which keeps chains of strides short.
  int64_t constant = Polynomial::of(remainder).constant;
  Dim variable = remainder - constant;
  const DimAtom *inner = Polynomial::as_atom(variable);
  auto is_stride = [](const Dim &dim) {
    return dim.is_constant() && dim.value() > 0 && dim.value() <= INT32_MAX;
  };
  if (inner && inner->kind == Kind::quotient && is_stride(inner->operands[1]) && is_stride(divisor))
    return (inner->operands[0] + inner->operands[1] * constant) / (inner->operands[1] * divisor);
  return Polynomial::make_atom(Kind::quotient, {remainder, divisor});
}

/// Flattens nested atoms of `kind`, and drops each operand that another one `absorbs`.
template <typename Absorbs>
Dim associative_atom(Kind kind, const Dim &a, const Dim &b, Absorbs absorbs) {
  if (absorbs(a, b)) return a;
  if (absorbs(b, a)) return b;
  Shape kept;
  for (const Dim &side : {a, b}) {
    const DimAtom *atom = Polynomial::as_atom(side);
    for (const Dim &operand : atom && atom->kind == kind ? atom->operands : Shape{side}) {
      if (std::ranges::any_of(kept, [&](const Dim &other) { return absorbs(other, operand); }))
        continue;
      std::erase_if(kept, [&](const Dim &other) { return absorbs(operand, other); });
      kept.push_back(operand);
    }
  }
  if (kept.size() == 1) return kept[0];
  std::ranges::sort(kept, {}, &Dim::str);
  return Polynomial::make_atom(kind, kept);
}

/// Whether `a` is the result wherever `a` and `b` broadcast at all.
bool absorbs_in_broadcast(const Dim &a, const Dim &b) {
  if (a == b || b == 1 || (a.is_constant() && a != 1)) return true;
  // A table cut to min(n, limit) rows, as position embeddings are.
  const DimAtom *atom = Polynomial::as_atom(b);
  return atom && atom->kind == Kind::min && contains(atom->operands, a) &&
         std::ranges::all_of(atom->operands, [&](const Dim &operand) {
           return operand == a || provably_at_most(1, operand);
         });
}

template <typename Map>
Dim substitute_in(const Dim &dim, const Map &values);

template <typename Map>
Dim substitute_atom(const DimAtom &atom, const Map &values) {
  if (atom.kind == Kind::symbol) {
    auto value = values.find(atom.symbol);
    return value == values.end() ? Dim(atom.symbol) : Dim(value->second);
  }
  Dim result = substitute_in(atom.operands[0], values);
  for (size_t i = 1; i < atom.operands.size(); ++i) {
    Dim next = substitute_in(atom.operands[i], values);
    if (atom.kind == Kind::quotient)
      result = result / next;
    else if (atom.kind == Kind::min)
      result = Dim::min(result, next);
    else if (atom.kind == Kind::max)
      result = Dim::max(result, next);
    else
      result = Dim::broadcast(result, next);
  }
  return result;
}

template <typename Map>
Dim substitute_in(const Dim &dim, const Map &values) {
  if (dim.is_constant() || values.empty()) return dim;
  Dim sum = 0;
  for (const DimTerm &term : all_terms(dim)) {
    Dim product = term.coefficient;
    for (const auto &atom : term.factors) product = product * substitute_atom(*atom, values);
    sum = sum + product;
  }
  return sum;
}

} // namespace

Dim::Dim(const std::string &symbol) {
  if (symbol.empty()) fail("a symbol needs a name, got an empty one");
  *this = Polynomial::make_atom(Kind::symbol, {}, symbol);
}

Dim operator+(const Dim &a, const Dim &b) {
  Dim sum = a.terms_ ? a : b;
  if (a.terms_ && b.terms_) sum = Polynomial{0, joined(*a.terms_, *b.terms_)}.normalized();
  sum.constant_ = checked_add(a.constant_, b.constant_);
  return sum;
}

Dim operator-(const Dim &a, const Dim &b) { return a + b * -1; }

Dim operator*(const Dim &a, const Dim &b) {
  if (!a.terms_ && !b.terms_) return checked_multiply(a.constant_, b.constant_);
  // Expanding a product of long sums would exceed the term limit. Wrapping each sum in a
  // one-operand max keeps it a single factor.
  constexpr size_t max_expanded_terms = 96;
  if (a.terms_ && b.terms_ && a.terms_->size() * b.terms_->size() > max_expanded_terms)
    return Polynomial::make_atom(Kind::max, {a}) * Polynomial::make_atom(Kind::max, {b});
  Polynomial product;
  for (const DimTerm &x : all_terms(a))
    for (const DimTerm &y : all_terms(b))
      product.terms.push_back(
          {checked_multiply(x.coefficient, y.coefficient), joined(x.factors, y.factors)});
  return std::move(product).normalized();
}

Dim operator/(const Dim &a, const Dim &b) {
  if (!a.terms_ && !b.terms_) return floor_divide(a.constant_, b.constant_);
  if (b == 0) return 0;
  std::vector<DimTerm> divisor = all_terms(b);
  Polynomial whole;
  // A sum may divide exactly too, as in (n * m + m) / (n + 1): try what its highest term suggests.
  const DimTerm &highest =
      *std::ranges::max_element(divisor, {}, [](const DimTerm &t) { return t.factors.size(); });
  for (DimTerm term : all_terms(a))
    if (divide_exactly(term, highest)) whole.terms.push_back(term);
  Dim quotient = std::move(whole).normalized();
  if (quotient * b == a) return quotient;
  if (!b.is_constant()) return quotient_atom(a, b);
  quotient = quotient + floor_divide((a - quotient * b).constant_, b.constant_);
  return quotient + quotient_atom(a - quotient * b, b);
}

Dim operator%(const Dim &a, const Dim &b) { return a - a / b * b; }

Dim Dim::min(const Dim &a, const Dim &b) {
  return associative_atom(Kind::min, a, b, provably_at_most);
}

Dim Dim::max(const Dim &a, const Dim &b) {
  return associative_atom(Kind::max, a, b,
                          [](const Dim &x, const Dim &y) { return provably_at_most(y, x); });
}

Dim Dim::broadcast(const Dim &a, const Dim &b) {
  return associative_atom(Kind::broadcast, a, b, absorbs_in_broadcast);
}

int64_t Dim::value() const {
  if (terms_) fail("expected a constant size, got ", str());
  return constant_;
}

std::string Dim::symbol() const {
  const DimAtom *atom = Polynomial::as_atom(*this);
  return atom ? atom->symbol : "";
}

Dim Dim::substitute(const Bindings &values) const { return substitute_in(*this, values); }

Dim replace_symbols(const Dim &dim, const std::map<std::string, Dim> &sizes) {
  return substitute_in(dim, sizes);
}

std::string Dim::str() const {
  if (!terms_) return std::to_string(constant_);
  std::string text;
  for (const DimTerm &term : all_terms(*this)) {
    bool negative = term.coefficient < 0;
    if (!text.empty())
      text += negative ? " - " : " + ";
    else if (negative)
      text += "-";
    std::vector<std::string> factors;
    std::string magnitude = std::to_string(term.coefficient).substr(negative ? 1 : 0);
    if (magnitude != "1" || term.factors.empty()) factors.push_back(magnitude);
    for (const auto &atom : term.factors) factors.push_back(atom->text);
    text += join(factors, " * ");
  }
  return text;
}

} // namespace sartor
