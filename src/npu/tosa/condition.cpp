#include "npu/tosa/condition.h"

#include "support/message.h"
#include "support/shape/dim_parser.h"
#include "support/shape/polynomial.h"

namespace sartor::tosa {
namespace {

Dim parse_expression(std::string_view text) {
  Shape parsed = parse_shape(message("[", text, "]"));
  if (parsed.size() != 1) fail("expected one expression, got ", quote(text));
  return parsed[0];
}

/// Empty where it overflows.
std::optional<int64_t> value_of(const Dim &expression, const Facts &facts) {
  try {
    return expression.substitute(facts).value();
  } catch (const Error &) {
    return std::nullopt;
  }
}

} // namespace

Condition::Condition(std::string text) : text_(std::move(text)) {
  for (const std::string &part : split_text(text_, " or ")) comparisons_.push_back(parse(part));
  if (comparisons_.empty()) fail("expected a comparison, got an empty text");
}

Condition::Comparison Condition::parse(std::string_view text) {
  for (std::string_view relation : {"<=", ">=", "==", "!=", "<", ">"})
    if (size_t at = text.find(relation); at != std::string_view::npos)
      return {parse_expression(text.substr(0, at)), relation,
              parse_expression(text.substr(at + relation.size()))};
  fail("expected a comparison with <=, >=, ==, !=, < or >, got ", quote(text));
}

std::vector<std::string> Condition::names() const {
  std::vector<std::string> all;
  for (const Comparison &comparison : comparisons_)
    all = joined(all, symbols_in(comparison.left), symbols_in(comparison.right));
  return all;
}

bool Condition::holds(const Facts &facts) const {
  return std::ranges::any_of(comparisons_, [&](const Comparison &comparison) {
    std::optional<int64_t> a = value_of(comparison.left, facts);
    std::optional<int64_t> b = value_of(comparison.right, facts);
    if (!a || !b) return false;
    if (comparison.relation == "!=") return *a != *b;
    return comparison.relation.find(*a < *b ? '<' : *a > *b ? '>' : '=') != std::string_view::npos;
  });
}

std::string Condition::side(const Dim &expression, const Facts &facts) {
  std::optional<int64_t> value = value_of(expression, facts);
  return value ? to_text(*value) : "more than 64 bits";
}

std::vector<std::string> split_text(std::string_view text, std::string_view separator) {
  std::vector<std::string> parts;
  for (size_t start = 0; start <= text.size();) {
    size_t end = std::min(text.find(separator, start), text.size());
    std::string_view part = text.substr(start, end - start);
    if (size_t first = part.find_first_not_of(' '); first != std::string_view::npos)
      parts.emplace_back(part.substr(first, part.find_last_not_of(' ') + 1 - first));
    start = end + separator.size();
  }
  return parts;
}

} // namespace sartor::tosa
