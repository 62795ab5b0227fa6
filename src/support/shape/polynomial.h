// The normal form of a `Dim`: a constant plus a sorted sum of products of atoms.
#pragma once

#include "sartor/dim.h"

#include <optional>
#include <span>

namespace sartor {

/// A factor that sums and products cannot take apart.
struct DimAtom {
  enum class Kind : uint8_t { symbol, quotient, min, max, broadcast };

  Kind kind;
  /// The name of a symbol; empty for the other kinds.
  std::string symbol;
  /// None for a symbol; the dividend and the divisor of a quotient, which rounds down; and
  /// otherwise sizes in sorted order. A broadcast is the first of them that is not 1. A max of one
  /// operand only wraps a long expression, to keep it a single factor.
  std::vector<Dim> operands;
  /// How the atom prints, which also orders and identifies it.
  std::string text;
};

struct DimTerm {
  int64_t coefficient;
  std::vector<std::shared_ptr<const DimAtom>> factors;
};

struct SymbolValue {
  std::string_view name;
  int64_t value;
};

struct Polynomial {
  int64_t constant = 0;
  std::vector<DimTerm> terms;

  static Polynomial of(const Dim &dim);
  /// Does not simplify, as `Dim`'s own arithmetic does. Throws if the atom's text is too long.
  static Dim make_atom(DimAtom::Kind kind, std::vector<Dim> operands, std::string symbol = "");
  /// The atom that `dim` consists of, or null if it is anything else. It lives as long as `dim`.
  static const DimAtom *as_atom(const Dim &dim);
  /// Allocates nothing. Empty where a symbol has no value.
  static std::optional<int64_t> evaluate(const Dim &dim, std::span<const SymbolValue> symbols);
  /// Sorts and merges the terms. Throws if there are too many terms or factors.
  Dim normalized() &&;
};

/// True only where `a <= b` for every value of the symbols, which are taken to be non-negative
/// unless `is_signed_symbol`. False may only mean that no proof was found.
bool provably_at_most(const Dim &a, const Dim &b);

/// The same size, wrapped in one atom with a short text if its own text is long. Arithmetic that
/// repeats a size then stays within the limits on an expression. The short text cannot be parsed.
Dim abbreviated(const Dim &dim);

/// Puts sizes in place of the symbols that `sizes` names.
Dim replace_symbols(const Dim &dim, const std::map<std::string, Dim> &sizes);

/// Whether an op binds the symbol during a run, and not an input before it.
inline bool is_data_symbol(std::string_view name) { return name.starts_with('?'); }
/// Whether the symbol is a data-dependent bound or offset, which unlike a size may be negative.
inline bool is_signed_symbol(std::string_view name) { return name.starts_with("?s"); }
bool depends_on_data(const Dim &dim);
bool has_signed_symbol(const Dim &dim);

/// The names of the symbols in `dim`, with repeats.
std::vector<std::string> symbols_in(const Dim &dim);

} // namespace sartor
