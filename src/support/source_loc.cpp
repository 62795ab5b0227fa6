#include "support/source_loc.h"

#include "support/message.h"

#include <algorithm>
#include <charconv>

namespace sartor {
namespace {

constexpr std::string_view gradient_words = "gradient of ";
constexpr std::string_view node_place = "node";
constexpr std::string_view unnamed_node_place = "node for";
constexpr std::string_view caller_separator = ": ";

/// Escaped as by `quote`, but without the quotes.
std::string printable_op(std::string_view op) {
  std::string quoted = quote(op);
  return quoted.substr(1, quoted.size() - 2);
}

bool drop_suffix(std::string_view &text, std::string_view suffix) {
  if (!text.ends_with(suffix)) return false;
  text.remove_suffix(suffix.size());
  return true;
}

/// Removes a final ` (op)` from `text`, and returns the op.
std::string take_op(std::string_view &text) {
  size_t open = text.rfind(" (");
  if (!text.ends_with(')') || open == std::string_view::npos) return {};
  std::string op(text.substr(open + 2, text.size() - open - 3));
  text = text.substr(0, open);
  return op;
}

/// Undoes the escapes of `quote`.
std::string unescaped_name(std::string_view text) {
  std::string name;
  for (size_t i = 0; i < text.size(); ++i) {
    auto byte = static_cast<unsigned char>(text[i]);
    if (text.substr(i).starts_with("\\x") && i + 4 <= text.size()) {
      std::from_chars(text.begin() + i + 2, text.begin() + i + 4, byte, 16);
      i += 3;
    } else if (byte == '\\' && i + 1 < text.size()) {
      byte = static_cast<unsigned char>(text[++i]);
    }
    name += static_cast<char>(byte);
  }
  return name;
}

/// Removes a final ` "name"` from `text`, and returns the name. A quote inside a name follows a
/// backslash, so only the opening quote follows a space.
std::optional<std::string> take_name(std::string_view &text) {
  std::string_view rest = text;
  if (!drop_suffix(rest, "\"")) return std::nullopt;
  size_t open = rest.rfind(" \"");
  if (open == std::string_view::npos) return std::nullopt;
  text = rest.substr(0, open);
  return unescaped_name(rest.substr(open + 2));
}

/// Removes the innermost location from `text`, which is left with the callers, if any.
SourceLoc take_innermost(std::string_view &text) {
  SourceLoc loc;
  loc.op = take_op(text);
  loc.name = take_name(text);
  for (std::string_view place : {node_place, unnamed_node_place})
    if (loc.name && drop_suffix(text, message(caller_separator, place))) {
      loc.place = place;
      return loc;
    }
  loc.place = text;
  text = {};
  return loc;
}

} // namespace

SourceLoc SourceLoc::of_node(std::string name, std::string_view op) {
  return {std::string(node_place), std::move(name), printable_op(op)};
}

SourceLoc SourceLoc::of_unnamed_node(std::string output, std::string_view op) {
  return {std::string(unnamed_node_place), std::move(output), printable_op(op)};
}

std::string SourceLoc::str() const {
  std::string text;
  for (int order = 0; order < gradient_order; ++order) text += gradient_words;
  for (const SourceLoc &caller : callers) text.append(caller.str()).append(caller_separator);
  if (place.empty() && !name) return text + op;
  text += place;
  if (name) text.append(" ").append(quote(*name));
  if (!op.empty()) text.append(" (").append(op).append(")");
  return text;
}

SourceLoc parse_source_loc(std::string_view text) {
  std::string_view rest = text;
  int gradient_order = 0;
  for (; rest.starts_with(gradient_words); ++gradient_order)
    rest.remove_prefix(gradient_words.size());
  SourceLoc loc = take_innermost(rest);
  loc.gradient_order = gradient_order;
  while (!rest.empty()) loc.callers.push_back(take_innermost(rest));
  std::ranges::reverse(loc.callers);
  return loc.str() == text ? loc : SourceLoc{std::string(text)};
}

} // namespace sartor
