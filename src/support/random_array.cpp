#include "support/random_array.h"

#include "support/dtype/element.h"
#include "support/message.h"
#include "support/shape/dim_parser.h"
#include "support/shape/polynomial.h"

namespace sartor {
namespace {

/// Empty where a symbol is unbound, or the arithmetic fails.
std::optional<int64_t> value_under(const Dim &expression, const Bindings &bindings) {
  try {
    return expression.substitute(bindings).value();
  } catch (const Error &) {
    return std::nullopt;
  }
}

/// Where an expression's size is given, such as a mask's "past + seq", binds its first open symbol
/// so that the sizes agree, and any others to 1.
void solve_for_open_symbol(const Dim &expression, int64_t size, Bindings &bindings) {
  std::vector<std::string> open = symbols_in(expression);
  std::erase_if(open, [&](const std::string &name) { return bindings.contains(name); });
  if (open.empty()) return;
  Bindings trial = bindings;
  for (const std::string &name : open) trial[name] = 1;
  auto value_at = [&](int64_t guess) {
    trial[open[0]] = guess;
    return value_under(expression, trial).value_or(0);
  };
  int64_t offset = value_at(0), slope = value_at(1) - offset;
  if (slope > 0 && size >= offset && value_at((size - offset) / slope) == size) bindings = trial;
}

int64_t size_of_expression(const Dim &expression, std::optional<int64_t> usual, Bindings bindings) {
  if (std::optional<int64_t> size = value_under(expression, bindings); size >= 0) return *size;
  if (usual) return *usual;
  // No input has these symbols, as when a cache has become state, which starts empty.
  for (const std::string &name : symbols_in(expression)) bindings.try_emplace(name, 0);
  return std::max<int64_t>(value_under(expression, bindings).value_or(1), 1);
}

} // namespace

Array random_array(DType dtype, const Ints &shape, std::mt19937_64 &generator) {
  Array array = Array::empty(dtype, shape);
  std::normal_distribution<double> normal;
  Array parts =
      is_complex(dtype) ? Array::view(DType::float32, {2 * array.size()}, array.bytes()) : array;
  for (int64_t i = 0; i < parts.size(); ++i) {
    double value =
        is_float(parts.dtype()) ? normal(generator) : static_cast<double>(generator() % 2);
    set_element(parts, i, dtype == DType::float8_e8m0fnu ? std::abs(value) : value);
  }
  return array;
}

void choose_sizes(const std::vector<Port> &ports,
                  const std::function<Ints(const std::string &)> &usual_shape, Bindings &bindings) {
  for (const auto &[symbol, size] : Bindings(bindings))
    if (std::optional<Dim> expression = expression_in_name(symbol))
      solve_for_open_symbol(*expression, size, bindings);
  // The plain symbols come first, since the expressions depend on them.
  for (bool binds_expressions : {false, true})
    for (const Port &port : ports) {
      Ints usual = usual_shape(port.name);
      for (size_t axis = 0; axis < port.type.shape.size(); ++axis) {
        std::string symbol = port.type.shape[axis].symbol();
        std::optional<Dim> expression = expression_in_name(symbol);
        if (symbol.empty() || expression.has_value() != binds_expressions) continue;
        auto size = axis < usual.size() ? std::optional(usual[axis]) : std::nullopt;
        bindings.try_emplace(symbol, expression ? size_of_expression(*expression, size, bindings)
                                                : size.value_or(1));
      }
    }
}

Ints implied_shape(const Shape &shape, const Bindings &known) {
  Ints sizes;
  bool has_expression = false;
  for (const Dim &size : shape) {
    std::optional<Dim> expression = expression_in_name(size.symbol());
    has_expression = has_expression || expression;
    sizes.push_back(value_under(expression.value_or(size), known).value_or(expression ? -1 : 1));
    if (sizes.back() < 0) return {};
  }
  return has_expression ? sizes : Ints();
}

} // namespace sartor
