#include "support/shape/dim_parser.h"

#include "support/message.h"

#include <cctype>
#include <charconv>

namespace sartor {
namespace {

class DimParser {
public:
  explicit DimParser(std::string_view text) : rest_(text) {}

  Shape whole_shape() {
    expect('[');
    Shape shape = list(']');
    if (!rest_.empty()) fail("expected the end of the shape, got ", quote(rest_));
    return shape;
  }

private:
  static constexpr int max_depth = 256;

  void skip_spaces() {
    while (rest_.starts_with(' ')) rest_.remove_prefix(1);
  }

  bool accept(char c) {
    skip_spaces();
    if (!rest_.starts_with(c)) return false;
    rest_.remove_prefix(1);
    return true;
  }

  void expect(char c) {
    if (!accept(c)) fail("expected '", c, "' in a shape, got ", quote(rest_));
  }

  Shape list(char close) {
    Shape items;
    if (accept(close)) return items;
    do items.push_back(sum());
    while (accept(','));
    expect(close);
    return items;
  }

  Dim sum() {
    if (++depth_ > max_depth) fail("a size may nest ", max_depth, " deep, got more");
    Dim total = accept('-') ? negated_product() : product(factor());
    for (;;) {
      if (accept('+'))
        total = total + product(factor());
      else if (accept('-'))
        total = total + negated_product();
      else
        break;
    }
    --depth_;
    return total;
  }

  /// INT64_MIN is a special case, since its magnitude does not fit in int64.
  Dim negated_product() {
    constexpr std::string_view lowest = "9223372036854775808";
    skip_spaces();
    if (!rest_.starts_with(lowest)) return 0 - product(factor());
    rest_.remove_prefix(lowest.size());
    return product(INT64_MIN);
  }

  Dim product(Dim total) {
    for (;;) {
      if (accept('*'))
        total = total * factor();
      else if (accept('/'))
        total = total / factor();
      else if (accept('%'))
        total = total % factor();
      else
        return total;
    }
  }

  Dim factor() {
    if (accept('"')) return quoted_name();
    if (accept('(')) {
      Dim inner = sum();
      expect(')');
      return inner;
    }
    std::string word = accept('?') ? "?" : "";
    for (;
         !rest_.empty() && (std::isalnum(static_cast<unsigned char>(rest_[0])) || rest_[0] == '_');
         rest_.remove_prefix(1))
      word += rest_[0];
    if (word.empty()) fail("expected a size, got ", quote(rest_));
    if (std::isdigit(static_cast<unsigned char>(word[0]))) return number(word, 10);
    return accept('(') ? call(word) : Dim(word);
  }

  static int64_t number(std::string_view digits, int base) {
    int64_t value = 0;
    auto [end, error] = std::from_chars(digits.begin(), digits.end(), value, base);
    if (error != std::errc() || end != digits.end()) fail("expected a number, got ", quote(digits));
    return value;
  }

  Dim call(const std::string &name) {
    Shape operands = list(')');
    if (operands.empty() || (name != "min" && name != "max" && name != "broadcast"))
      fail("expected min, max or broadcast of some sizes, got ", name, operands);
    auto combine = name == "min" ? Dim::min : name == "max" ? Dim::max : Dim::broadcast;
    Dim result = operands[0];
    for (const Dim &operand : operands) result = combine(result, operand);
    return result;
  }

  std::string quoted_name() {
    std::string name;
    while (!rest_.empty() && rest_[0] != '"') {
      size_t length = rest_.starts_with("\\x") ? 4 : rest_[0] == '\\' ? 2 : 1;
      if (rest_.size() < length) break;
      name += length == 4 ? static_cast<char>(number(rest_.substr(2, 2), 16)) : rest_[length - 1];
      rest_.remove_prefix(length);
    }
    expect('"');
    return name;
  }

  std::string_view rest_;
  int depth_ = 0;
};

} // namespace

Shape parse_shape(std::string_view text) { return DimParser(text).whole_shape(); }

std::optional<Dim> expression_in_name(std::string symbol) {
  if (symbol.find_first_of("+-*/%(") == std::string::npos) return std::nullopt;
  // PyTorch writes Python's division, and SymPy's names for min and max.
  for (auto [theirs, ours] : {std::pair{"//", "/"}, {"Min(", "min("}, {"Max(", "max("}})
    for (size_t at = 0; (at = symbol.find(theirs, at)) != std::string::npos;)
      symbol.replace(at, std::string_view(theirs).size(), ours);
  try {
    Shape parsed = parse_shape(message("[", symbol, "]"));
    if (parsed.size() != 1 || parsed[0].is_constant()) return std::nullopt;
    return parsed[0];
  } catch (const Error &) {
    return std::nullopt;
  }
}

TensorType parse_tensor_type(std::string_view text) {
  auto unwrap = [&](std::string_view opening) {
    if (!text.starts_with(opening) || !text.ends_with('>')) return false;
    text = text.substr(opening.size(), text.size() - opening.size() - 1);
    return true;
  };
  TensorType type;
  if (unwrap("optional<")) type.container = Container::optional;
  if (unwrap("list<"))
    type.container = type.is_optional() ? Container::optional_list : Container::list;
  size_t bracket = std::min(text.find('['), text.size());
  type.dtype = parse_dtype(text.substr(0, bracket));
  std::string_view shape = text.substr(bracket);
  if (shape == "[*]")
    type.rank_kind = RankKind::unknown;
  else if (shape.empty() && !type.is_tensor())
    type.rank_kind = RankKind::free;
  else
    type.shape = parse_shape(shape);
  return type;
}

} // namespace sartor
