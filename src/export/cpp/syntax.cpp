#include "export/cpp/syntax.h"

#include "support/dtype/element.h"
#include "support/message.h"
#include "support/shape/polynomial.h"

#include <charconv>

namespace sartor::cpp {
namespace {

using Variables = std::map<std::string, std::string>;

bool is_printable(char c) { return c >= ' ' && c <= '~'; }

/// The shortest text that reads back as the same number.
template <typename Real>
std::string shortest_digits(Real value) {
  std::array<char, 40> buffer{};
  std::string text(buffer.begin(), std::to_chars(buffer.begin(), buffer.end(), value).ptr);
  return text.find_first_of(".e") == std::string::npos ? text + ".0" : text;
}

template <typename T>
std::string element_literal(T value) {
  if constexpr (std::is_same_v<T, bool>)
    return value ? "true" : "false";
  else if constexpr (std::is_same_v<T, float>)
    return std::isinf(value) ? (value < 0 ? "-INFINITY" : "INFINITY")
                             : shortest_digits(value) + "f";
  else if constexpr (std::is_same_v<T, double>)
    return real_literal(value);
  else if constexpr (std::is_same_v<T, uint64_t>)
    return message(value, "u");
  else
    return integer_literal(value);
}

std::string element_type(DType dtype) {
  if (is_integer(dtype)) return message(dtype, "_t");
  return dtype == DType::boolean ? "bool" : dtype == DType::float32 ? "float" : "double";
}

std::string grouped(const Dim &size, const Variables &variables) {
  std::string text = size_expression(size, variables);
  return size.is_constant() || Polynomial::as_atom(size) ? text : "(" + text + ")";
}

std::string atom_expression(const DimAtom &atom, const Variables &variables) {
  using Kind = DimAtom::Kind;
  if (atom.kind == Kind::symbol) return variables.at(atom.symbol);
  if (atom.kind == Kind::quotient)
    return message("(", grouped(atom.operands[0], variables), " / ",
                   grouped(atom.operands[1], variables), ")");
  const char *name = atom.kind == Kind::min ? "min" : atom.kind == Kind::max ? "max" : "broadcast";
  std::string text = size_expression(atom.operands[0], variables);
  for (const Dim &operand : atom.operands | std::views::drop(1))
    text = message("Dim::", name, "(", text, ", ", size_expression(operand, variables), ")");
  return text;
}

} // namespace

std::string string_literal(std::string_view text) {
  std::string literal = "\"";
  for (char c : text) {
    auto code = static_cast<unsigned char>(c);
    // Two question marks may start a trigraph.
    if (c == '"' || c == '\\' || (c == '?' && literal.back() == '?'))
      literal += {'\\', c};
    else if (is_printable(c))
      literal += c;
    else
      literal += message("\\", code / 64, code / 8 % 8, code % 8);
  }
  literal += '"';
  bool has_zero = text.find('\0') != std::string_view::npos;
  return has_zero ? message("std::string(", literal, ", ", text.size(), ")") : literal;
}

std::string comment_text(std::string_view text) {
  constexpr size_t longest = 160;
  std::string comment(text.substr(0, longest));
  // A backslash, or the trigraph for one, would join the next line to the comment.
  for (char &c : comment)
    if (!is_printable(c) || c == '\\' || c == '?') c = '_';
  return comment;
}

std::string identifier(std::string_view hint, size_t number) {
  constexpr size_t longest = 40;
  std::string name;
  for (char c : hint) {
    bool is_letter = (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z');
    if (is_letter || (c >= '0' && c <= '9' && !name.empty()))
      name += static_cast<char>(is_letter ? c | ('a' - 'A') : c);
    else if (!name.empty() && name.back() != '_')
      name += '_';
  }
  // Keep the end of a long path, which is its most specific part.
  if (name.size() > longest) return identifier(name.substr(name.size() - longest), number);
  return message(name.empty() ? "t" : name, name.ends_with('_') ? "" : "_", number);
}

std::string integer_literal(int64_t value) {
  return value == INT64_MIN ? "INT64_MIN" : std::to_string(value);
}

std::string real_literal(double value) {
  if (std::isnan(value)) return "double{NAN}";
  return std::isinf(value) ? (value < 0 ? "-HUGE_VAL" : "HUGE_VAL") : shortest_digits(value);
}

std::string dtype_literal(DType dtype) {
  return message("DType::", dtype == DType::boolean ? "boolean" : dtype_name(dtype));
}

std::optional<std::string> array_literal(const Array &array) {
  constexpr int64_t max_elements = 8;
  if (array.size() > max_elements || !is_native(array.dtype())) return std::nullopt;
  std::vector<std::string> elements;
  for (int64_t i = 0; i < array.size(); ++i) {
    if (std::isnan(get_element<double>(array, i))) return std::nullopt;
    elements.push_back(with_element_type(
        array.dtype(), [&]<typename T>(T) { return element_literal(get_element<T>(array, i)); }));
  }
  std::string type = element_type(array.dtype());
  if (array.rank() == 0) return message("Array::scalar<", type, ">(", elements[0], ")");
  return message("Array::from<", type, ">({", join(elements), "}, {", join(array.shape()), "})");
}

std::string size_expression(const Dim &size, const Variables &variables) {
  Polynomial sum = Polynomial::of(size);
  std::string text;
  auto add = [&](int64_t coefficient, std::vector<std::string> factors) {
    bool subtracts = !text.empty() && coefficient < 0 && coefficient != INT64_MIN;
    if (subtracts) coefficient = -coefficient;
    if (coefficient != 1 || factors.empty())
      factors.insert(factors.begin(), integer_literal(coefficient));
    text += message(text.empty() ? "" : subtracts ? " - " : " + ", join(factors, " * "));
  };
  for (const DimTerm &term : sum.terms) {
    std::vector<std::string> factors;
    factors.reserve(term.factors.size());
    for (const auto &atom : term.factors) factors.push_back(atom_expression(*atom, variables));
    add(term.coefficient, factors);
  }
  if (sum.constant != 0 || text.empty()) add(sum.constant, {});
  return text;
}

} // namespace sartor::cpp
