#include "backend/common/plan/size_table.h"

#include "support/shape/polynomial.h"

namespace sartor::codegen {

using plan::SizeOp;

int SizeTable::step(SizeOp op, int64_t a, int64_t b) {
  auto [entry, is_new] = numbers_.try_emplace({op, a, b}, static_cast<int>(plan_.sizes.size()));
  if (is_new) plan_.sizes.emplace_back(op, a, b);
  return entry->second;
}

int SizeTable::symbol_number(const std::string &name) {
  auto [entry, is_new] = symbol_numbers_.try_emplace(name, static_cast<int>(plan_.symbols.size()));
  if (is_new) plan_.symbols.push_back(name);
  return entry->second;
}

std::vector<int> SizeTable::operator()(const Shape &sizes) {
  std::vector<int> numbers;
  numbers.reserve(sizes.size());
  for (const Dim &size : sizes) numbers.push_back((*this)(size));
  return numbers;
}

int SizeTable::atom_number(const DimAtom &atom) {
  using Kind = DimAtom::Kind;
  if (atom.kind == Kind::symbol) return step(SizeOp::Symbol, symbol_number(atom.symbol));
  SizeOp op = atom.kind == Kind::quotient ? SizeOp::FloorDivide
              : atom.kind == Kind::min    ? SizeOp::Min
              : atom.kind == Kind::max    ? SizeOp::Max
                                          : SizeOp::Broadcast;
  int result = (*this)(atom.operands[0]);
  for (size_t i = 1; i < atom.operands.size(); ++i)
    result = step(op, result, (*this)(atom.operands[i]));
  return result;
}

int SizeTable::operator()(const Dim &size) {
  Polynomial polynomial = Polynomial::of(size);
  int sum = step(SizeOp::Constant, polynomial.constant);
  for (const DimTerm &term : polynomial.terms) {
    int product = step(SizeOp::Constant, term.coefficient);
    for (const auto &atom : term.factors)
      product = step(SizeOp::Multiply, product, atom_number(*atom));
    sum = step(SizeOp::Add, sum, product);
  }
  return sum;
}

} // namespace sartor::codegen
