#include "support/shape/polynomial.h"

#include "support/integer.h"

#include <algorithm>
#include <cctype>

namespace sartor {
namespace {

using Kind = DimAtom::Kind;

// Bounds on one expression, so that a model cannot make it grow exponentially.
constexpr size_t max_terms = 256;
constexpr size_t max_atom_text = 16384;
constexpr size_t max_factors = 64;

const std::string &text_of(const std::shared_ptr<const DimAtom> &atom) { return atom->text; }

bool same_factors(const DimTerm &a, const DimTerm &b) {
  return std::ranges::equal(a.factors, b.factors, {}, text_of, text_of);
}

bool is_identifier(const std::string &name) {
  auto is_word = [](unsigned char c) { return c < 128 && (std::isalnum(c) || c == '_'); };
  return std::all_of(name.begin() + is_data_symbol(name), name.end(), is_word) &&
         !std::isdigit(static_cast<unsigned char>(name[0]));
}

std::string grouped(const Dim &dim) {
  bool is_plain = dim.is_constant() ? dim.value() >= 0 : Polynomial::as_atom(dim) != nullptr;
  return is_plain ? dim.str() : "(" + dim.str() + ")";
}

std::optional<int64_t> evaluate_atom(const DimAtom &atom, std::span<const SymbolValue> symbols) {
  if (atom.kind == Kind::symbol) {
    auto entry = std::ranges::find(symbols, atom.symbol, &SymbolValue::name);
    return entry == symbols.end() ? std::nullopt : std::optional(entry->value);
  }
  std::optional<int64_t> total = Polynomial::evaluate(atom.operands[0], symbols);
  for (size_t i = 1; total && i < atom.operands.size(); ++i) {
    std::optional<int64_t> next = Polynomial::evaluate(atom.operands[i], symbols);
    if (!next) return std::nullopt;
    total = atom.kind == Kind::quotient ? floor_divide(*total, *next)
            : atom.kind == Kind::min    ? std::min(*total, *next)
            : atom.kind == Kind::max    ? std::max(*total, *next)
            : *total == 1               ? *next
                                        : *total;
  }
  return total;
}

std::string atom_text(const DimAtom &atom) {
  switch (atom.kind) {
  case Kind::symbol: return is_identifier(atom.symbol) ? atom.symbol : quote(atom.symbol);
  case Kind::quotient:
    return "(" + grouped(atom.operands[0]) + " / " + grouped(atom.operands[1]) + ")";
  case Kind::min: return "min(" + join(atom.operands) + ")";
  case Kind::max: return "max(" + join(atom.operands) + ")";
  case Kind::broadcast: return "broadcast(" + join(atom.operands) + ")";
  }
  return {};
}

bool provably_nonnegative(const Dim &dim, int depth);

bool atom_is_nonnegative(const DimAtom &atom, int depth) {
  auto holds = [&](const Dim &operand) { return provably_nonnegative(operand, depth); };
  if (atom.kind == Kind::symbol) return !is_signed_symbol(atom.symbol);
  if (atom.kind == Kind::broadcast) return true;
  return atom.kind == Kind::max ? std::ranges::any_of(atom.operands, holds)
                                : std::ranges::all_of(atom.operands, holds);
}

bool provably_nonnegative(const Dim &dim, int depth) {
  if (dim.is_constant()) return dim.value() >= 0;
  if (depth == 0) return false;
  Polynomial sum = Polynomial::of(dim);
  auto nonnegative = [&](const DimTerm &term) {
    return term.coefficient > 0 && std::ranges::all_of(term.factors, [&](const auto &atom) {
             return atom_is_nonnegative(*atom, depth - 1);
           });
  };
  if (sum.constant >= 0 && std::ranges::all_of(sum.terms, nonnegative)) return true;

  // A min or a max equals one of its operands, and lies on one side of them all.
  auto term = std::ranges::find_if(sum.terms, [](const DimTerm &candidate) {
    Kind kind = candidate.factors[0]->kind;
    return candidate.factors.size() == 1 && (kind == Kind::min || kind == Kind::max);
  });
  if (term == sum.terms.end()) return false;
  DimTerm extremum = *term;
  sum.terms.erase(term);
  Dim rest = std::move(sum).normalized();
  auto holds = [&](const Dim &operand) {
    return provably_nonnegative(rest + operand * extremum.coefficient, depth - 1);
  };
  const DimAtom &atom = *extremum.factors[0];
  return (atom.kind == Kind::max) == (extremum.coefficient > 0)
             ? std::ranges::any_of(atom.operands, holds)
             : std::ranges::all_of(atom.operands, holds);
}

} // namespace

Polynomial Polynomial::of(const Dim &dim) {
  return {dim.constant_, dim.terms_ ? *dim.terms_ : std::vector<DimTerm>{}};
}

Dim Polynomial::make_atom(Kind kind, std::vector<Dim> operands, std::string symbol) {
  DimAtom atom{kind, std::move(symbol), std::move(operands), {}};
  atom.text = atom_text(atom);
  if (atom.text.size() > max_atom_text)
    fail("a size expression may have ", max_atom_text, " characters, got ", atom.text.size());
  return Polynomial{0, {{1, {std::make_shared<const DimAtom>(std::move(atom))}}}}.normalized();
}

std::optional<int64_t> Polynomial::evaluate(const Dim &dim, std::span<const SymbolValue> symbols) {
  int64_t sum = dim.constant_;
  if (!dim.terms_) return sum;
  for (const DimTerm &term : *dim.terms_) {
    int64_t product = term.coefficient;
    for (const auto &atom : term.factors) {
      std::optional<int64_t> factor = evaluate_atom(*atom, symbols);
      if (!factor) return std::nullopt;
      product = checked_multiply(product, *factor);
    }
    sum = checked_add(sum, product);
  }
  return sum;
}

const DimAtom *Polynomial::as_atom(const Dim &dim) {
  if (dim.constant_ != 0 || !dim.terms_ || dim.terms_->size() != 1) return nullptr;
  const DimTerm &term = dim.terms_->front();
  return term.coefficient == 1 && term.factors.size() == 1 ? term.factors[0].get() : nullptr;
}

Dim Polynomial::normalized() && {
  for (DimTerm &term : terms) {
    if (term.factors.size() > max_factors)
      fail("a size expression may have ", max_factors, " factors, got ", term.factors.size());
    std::ranges::sort(term.factors, {}, text_of);
  }
  std::ranges::sort(terms, [](const DimTerm &a, const DimTerm &b) {
    return std::ranges::lexicographical_compare(a.factors, b.factors, {}, text_of, text_of);
  });
  std::vector<DimTerm> merged;
  for (DimTerm &term : terms) {
    if (term.factors.empty())
      constant = checked_add(constant, term.coefficient);
    else if (merged.empty() || !same_factors(merged.back(), term))
      merged.push_back(std::move(term));
    else
      merged.back().coefficient = checked_add(merged.back().coefficient, term.coefficient);
  }
  std::erase_if(merged, [](const DimTerm &term) { return term.coefficient == 0; });
  if (merged.size() > max_terms)
    fail("a size expression may have ", max_terms, " terms, got ", merged.size());
  Dim dim = constant;
  if (!merged.empty()) dim.terms_ = std::make_shared<const std::vector<DimTerm>>(std::move(merged));
  return dim;
}

bool operator==(const Dim &a, const Dim &b) {
  if (a.constant_ != b.constant_) return false;
  if (a.terms_ == b.terms_) return true;
  return a.terms_ && b.terms_ &&
         std::ranges::equal(*a.terms_, *b.terms_, [](const DimTerm &x, const DimTerm &y) {
           return x.coefficient == y.coefficient && same_factors(x, y);
         });
}

bool provably_at_most(const Dim &a, const Dim &b) {
  if (a.is_constant() && b.is_constant()) return a.value() <= b.value();
  constexpr int search_depth = 5;
  return provably_nonnegative(b - a, search_depth);
}

Dim abbreviated(const Dim &dim) {
  constexpr size_t max_plain_text = 256;
  std::string text = dim.str();
  if (text.size() <= max_plain_text) return dim;
  DimAtom atom{Kind::max, "", {dim}, message("#", std::hash<std::string>()(text))};
  return Polynomial{0, {{1, {std::make_shared<const DimAtom>(std::move(atom))}}}}.normalized();
}

bool depends_on_data(const Dim &dim) {
  return !dim.is_constant() && std::ranges::any_of(symbols_in(dim), is_data_symbol);
}

bool has_signed_symbol(const Dim &dim) {
  return !dim.is_constant() && std::ranges::any_of(symbols_in(dim), is_signed_symbol);
}

std::vector<std::string> symbols_in(const Dim &dim) {
  std::vector<std::string> names;
  for (const DimTerm &term : Polynomial::of(dim).terms)
    for (const auto &atom : term.factors) {
      if (atom->kind == Kind::symbol) names.push_back(atom->symbol);
      for (const Dim &operand : atom->operands)
        std::ranges::move(symbols_in(operand), std::back_inserter(names));
    }
  return names;
}

} // namespace sartor
