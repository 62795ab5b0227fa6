#include "import/torch/expression.h"

#include "import/torch/numbers.h"
#include "support/message.h"

#include <charconv>

namespace sartor::torch {
namespace {

constexpr std::string_view symbol_start = "Symbol('";

struct InfixOperator {
  std::string_view token, function;
  int precedence;
};

constexpr int not_precedence = 3, comparison_precedence = 4, sign_precedence = 11;

/// A token stands before any that it starts with.
constexpr auto infix_operators = std::to_array<InfixOperator>(
    {{"or ", "or", 1},    {"and ", "and", 2},  {"**", "pow", 12},    {"//", "floordiv", 10},
     {"<<", "lshift", 8}, {">>", "rshift", 8}, {"==", "eq", 4},      {"!=", "ne", 4},
     {"<=", "le", 4},     {">=", "ge", 4},     {"<", "lt", 4},       {">", "gt", 4},
     {"|", "or", 5},      {"^", "xor", 6},     {"&", "and", 7},      {"+", "add", 9},
     {"-", "sub", 9},     {"*", "mul", 10},    {"/", "truediv", 10}, {"%", "mod", 10}});

class ExpressionParser {
public:
  ExpressionParser(const Graph &graph, std::string_view text, const NameLookup &lookup)
      : graph_(graph), rest_(text), lookup_(lookup) {}

  Value whole() {
    Value value = conditional();
    if (!rest_.empty()) refuse("an operator");
    return value;
  }

private:
  [[noreturn]] void refuse(std::string_view expected) const {
    fail("expected ", expected, ", got ", quote(rest_.substr(0, 40)));
  }

  bool sees(std::string_view token) {
    while (rest_.starts_with(' ')) rest_.remove_prefix(1);
    return rest_.starts_with(token);
  }

  bool takes(std::string_view token) {
    if (!sees(token)) return false;
    rest_.remove_prefix(token.size());
    return true;
  }

  std::string take_through(char last) {
    size_t end = rest_.find(last);
    if (end == std::string_view::npos) refuse(quote(std::string(1, last)));
    std::string taken(rest_.substr(0, end + 1));
    rest_.remove_prefix(end + 1);
    return taken;
  }

  std::string take_name() {
    auto in_name = [](unsigned char c) { return std::isalnum(c) || c == '_' || c == '.'; };
    std::string name(rest_.begin(), std::ranges::find_if_not(rest_, in_name));
    rest_.remove_prefix(name.size());
    return name;
  }

  Value conditional() {
    Value value = infix(0);
    if (!takes("if ")) return value;
    Value condition = infix(0);
    if (!takes("else ")) refuse("else");
    return apply_to_numbers(graph_, "ite", {condition, value, infix(0)});
  }

  Value infix(int min_precedence) {
    constexpr int max_depth = 200;
    if (++depth_ > max_depth) refuse("an expression that is less deeply nested");
    Value left = prefixed();
    // In a chain such as a < b < c, the operand that the next comparison reads.
    std::optional<Value> compared;
    for (;;) {
      const auto *op =
          std::ranges::find_if(infix_operators, [&](auto &op) { return sees(op.token); });
      if (op == infix_operators.end() || op->precedence < min_precedence) break;
      takes(op->token);
      Value right = infix(op->function == "pow" ? sign_precedence : op->precedence + 1);
      bool compares = op->precedence == comparison_precedence, chains = compares && compared;
      Value result = apply_to_numbers(graph_, op->function, {chains ? *compared : left, right});
      left = chains ? apply_to_numbers(graph_, "and", {left, result}) : result;
      compared = compares ? std::optional(right) : std::nullopt;
    }
    --depth_;
    return left;
  }

  Value prefixed() {
    if (takes("not ")) return apply_to_numbers(graph_, "not", {infix(not_precedence)});
    if (takes("-")) return apply_to_numbers(graph_, "neg", {infix(sign_precedence)});
    if (takes("(")) {
      Value value = conditional();
      if (!takes(")")) refuse("a closing parenthesis");
      return value;
    }
    if (takes(symbol_start)) {
      std::string name = take_name();
      take_through(')');
      return lookup_(name);
    }
    if (sees("L[")) return lookup_(take_path());
    if (!rest_.empty() && std::isdigit(static_cast<unsigned char>(rest_[0]))) return number();
    return named();
  }

  std::string take_path() {
    std::string path = take_through(']');
    for (;;) {
      if (rest_.starts_with('.'))
        path += take_name();
      else if (rest_.starts_with('['))
        path += take_through(']');
      else if (rest_.starts_with("()"))
        path += take_through(')');
      else
        return path;
    }
  }

  Value number() {
    int64_t integer = 0;
    double real = 0;
    auto as_integer = std::from_chars(rest_.begin(), rest_.end(), integer);
    auto as_real = std::from_chars(rest_.begin(), rest_.end(), real);
    if (as_real.ec != std::errc()) refuse("a number");
    rest_.remove_prefix(as_real.ptr - rest_.begin());
    bool is_integer = as_integer.ec == std::errc() && as_integer.ptr == as_real.ptr;
    return is_integer ? Value::of_integer(integer) : Value::of_real(real);
  }

  Value named() {
    std::string name = take_name();
    if (name.empty()) refuse("a name or a number");
    if (name == "True" || name == "False") return Value::of_flag(name == "True");
    if (!takes("(")) return lookup_(name);
    std::vector<Value> arguments{conditional()};
    while (takes(",")) arguments.push_back(conditional());
    if (!takes(")")) refuse("a closing parenthesis");
    return apply_to_numbers(graph_, name, arguments);
  }

  const Graph &graph_;
  std::string_view rest_;
  const NameLookup &lookup_;
  int depth_ = 0;
};

} // namespace

Value evaluate_expression(const Graph &graph, std::string_view text, const NameLookup &lookup) {
  return ExpressionParser(graph, text, lookup).whole();
}

std::string plain_symbol(std::string_view text) {
  return text.starts_with(symbol_start) ? *symbols_of(text).begin() : "";
}

std::set<std::string> symbols_of(std::string_view text) {
  std::set<std::string> symbols;
  for (size_t at = text.find(symbol_start); at < text.size(); at = text.find(symbol_start)) {
    text.remove_prefix(at + symbol_start.size());
    symbols.emplace(text.substr(0, text.find('\'')));
  }
  return symbols;
}

} // namespace sartor::torch
