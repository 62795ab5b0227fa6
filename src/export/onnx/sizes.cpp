// Exports symbolic sizes as ONNX nodes that compute them from tensor shapes at run time.
#include "export/onnx/emitter.h"

namespace sartor::onnx_out {

void Emitter::bind(const std::string &symbol, const Value &source, int64_t index, bool is_element) {
  // A loop's symbols are bound to different values before, inside and after its body.
  if (!sources_.insert_or_assign(symbol, Source{source, index, is_element}).second)
    for (Scope &scope : scopes_)
      std::erase_if(scope.sizes, [&](const auto &entry) {
        return contains(symbols_in(entry.second.first), symbol);
      });
}

Value Emitter::sizes(const Shape &shape) {
  if (std::optional<Ints> known = to_static(shape)) return integers(*known);
  Values parts;
  for (const Dim &size : shape) parts.push_back(size_vector(size));
  return parts.size() == 1 ? parts[0] : op("Concat", parts, {{"axis", 0}});
}

Value Emitter::size(const Dim &size) {
  return size.is_constant() ? integer(size.value()) : reshape(size_vector(size), {});
}

Value Emitter::size_vector(const Dim &size) {
  if (size.is_constant()) return integers({size.value()});
  std::string text = size.str();
  for (const Scope &scope : scopes_)
    if (auto known = scope.sizes.find(text); known != scope.sizes.end())
      return known->second.second;
  const DimAtom *atom = Polynomial::as_atom(size);
  Value value = atom ? evaluate(*atom) : evaluate(size);
  scopes_.back().sizes.emplace(text, std::pair(size, value));
  return value;
}

Value Emitter::evaluate(const Dim &size) {
  auto combine = [&](const char *type, const Value &total, const Value &next) {
    return total.name.empty() ? next : op(type, {total, next});
  };
  Polynomial polynomial = Polynomial::of(size);
  Value sum;
  for (const DimTerm &term : polynomial.terms) {
    Value product = term.coefficient == 1 ? Value() : integers({term.coefficient});
    for (const auto &atom : term.factors)
      product = combine("Mul", product, size_vector(Polynomial{0, {{1, {atom}}}}.normalized()));
    sum = combine("Add", sum, product);
  }
  return polynomial.constant == 0 ? sum : op("Add", {sum, integers({polynomial.constant})});
}

Value Emitter::evaluate(const DimAtom &atom) {
  using Kind = DimAtom::Kind;
  if (atom.kind == Kind::symbol) {
    auto entry = sources_.find(atom.symbol);
    if (entry == sources_.end()) fail("internal error: nothing binds ", quote(atom.symbol));
    auto [source, index, is_element] = entry->second;
    if (is_storage(source.dtype)) source = cast(source, carrier_of(source.dtype));
    return is_element ? op("Gather", {source, integers({index})})
                      : op(DType::int64, "Shape", {source}, {{"start", index}, {"end", index + 1}});
  }
  Values operands;
  for (const Dim &operand : atom.operands) operands.push_back(size_vector(operand));
  if (atom.kind == Kind::min || atom.kind == Kind::max)
    return op(atom.kind == Kind::min ? "Min" : "Max", operands);
  Value a = operands[0];
  if (atom.kind == Kind::broadcast) {
    for (const Value &other : operands | std::views::drop(1))
      a = where(test("Equal", {a, integers({1})}), other, a);
    return a;
  }
  Value b = operands[1];
  if (!atom.operands[1].is_constant()) {
    Value is_zero = test("Equal", {b, integers({0})});
    a = where(is_zero, b, a);
    b = where(is_zero, integers({1}), b);
  }
  // Div rounds towards zero, and Mod has the divisor's sign.
  if (!provably_at_most(0, atom.operands[0]) || !provably_at_most(0, atom.operands[1]))
    a = op("Sub", {a, op("Mod", {a, b})});
  return op("Div", {a, b});
}

} // namespace sartor::onnx_out
