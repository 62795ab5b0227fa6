#include "runtime/exec/size_values.h"

#include "support/integer.h"
#include "support/shape/polynomial.h"

namespace sartor {
namespace {

int64_t value_of(const Symbols &symbols, std::string_view name) {
  auto symbol = std::ranges::find(symbols, name, &SymbolValue::name);
  if (symbol == symbols.end()) fail("expected an input that binds ", quote(name), ", got none");
  return symbol->value;
}

} // namespace

using plan::SizeOp;

SizeValues::SizeValues(const plan::Plan &plan)
    : plan_(plan), expressions_(reinterpret_cast<const plan::Size *>(plan.sizes()->Data())),
      symbols_(plan.symbols()->size()), values_(plan.sizes()->size()) {
  for (const plan::Size *size : *plan.sizes()) {
    bool is_late = size->op() == SizeOp::Symbol
                       ? is_data_symbol(plan.symbols()->Get(size->a())->string_view())
                       : size->op() != SizeOp::Constant &&
                             (depends_on_data(size->a()) || depends_on_data(size->b()));
    stamps_.push_back(is_late ? 0 : always_fresh);
  }
}

bool SizeValues::is_bound_to(const Symbols &symbols) const {
  for (size_t i = 0; i < symbols_.size(); ++i)
    if (std::string_view name = plan_.symbols()->Get(i)->string_view();
        !is_data_symbol(name) && symbols_[i] != value_of(symbols, name))
      return false;
  return true;
}

void SizeValues::bind_inputs(const Symbols &symbols) {
  for (size_t i = 0; i < symbols_.size(); ++i)
    if (std::string_view name = plan_.symbols()->Get(i)->string_view(); !is_data_symbol(name))
      symbols_[i] = value_of(symbols, name);
  ++stamp_;
  for (int i = 0; i < std::ssize(values_); ++i)
    if (!depends_on_data(i)) values_[i] = evaluate(expressions_[i]);
}

void SizeValues::bind(int symbol, int64_t value) {
  if (value < 0 && !is_signed_symbol(plan_.symbols()->Get(symbol)->string_view()))
    fail("sizes must be 0 or more, got ", value);
  if (std::exchange(symbols_[symbol], value) != value) ++stamp_;
}

Bindings SizeValues::bindings() const {
  Bindings values;
  for (size_t i = 0; i < symbols_.size(); ++i) values[plan_.symbols()->Get(i)->str()] = symbols_[i];
  return values;
}

RunVector<int64_t> SizeValues::operator[](std::span<const int> sizes) {
  RunVector<int64_t> values;
  values.reserve(sizes.size());
  for (int size : sizes) values.push_back((*this)[size]);
  return values;
}

[[gnu::always_inline]] inline int64_t SizeValues::evaluate(const plan::Size &size) {
  if (size.op() == SizeOp::Constant) return size.a();
  if (size.op() == SizeOp::Symbol) return symbols_[size.a()];
  int64_t a = (*this)[size.a()];
  int64_t b = (*this)[size.b()];
  switch (size.op()) {
  case SizeOp::Add: return checked_add(a, b);
  case SizeOp::Multiply: return checked_multiply(a, b);
  case SizeOp::FloorDivide: return floor_divide(a, b);
  case SizeOp::Min: return std::min(a, b);
  case SizeOp::Max: return std::max(a, b);
  case SizeOp::Broadcast: return a == 1 ? b : a;
  default: fail("the plan has the unknown size operation ", static_cast<int>(size.op()));
  }
}

int64_t SizeValues::refresh(int size) {
  values_[size] = evaluate(expressions_[size]);
  stamps_[size] = stamp_;
  return values_[size];
}

} // namespace sartor
