// Formats error messages, and throws them.
#pragma once

#include "sartor/dim.h"
#include "sartor/error.h"

#include <ranges>
#include <string>
#include <string_view>

namespace sartor {

/// In double quotes, with control characters escaped: names from a model may hold anything.
std::string quote(std::string_view name);
std::string to_text(double number);

/// Prints a range as "[a, b]", a `DType` by its name, and any other class by its `str()`.
template <typename T>
std::string to_text(const T &part);

template <std::ranges::range Range>
std::string join(const Range &parts, std::string_view separator = ", ") {
  std::string joined;
  bool first = true;
  for (const auto &part : parts) {
    if (!first) joined += separator;
    joined += to_text(part);
    first = false;
  }
  return joined;
}

template <typename T>
std::string to_text(const T &part) {
  if constexpr (std::is_convertible_v<T, std::string_view>)
    return std::string(part);
  else if constexpr (std::is_same_v<T, char>)
    return {part};
  else if constexpr (std::is_same_v<T, DType>)
    return std::string(dtype_name(part));
  else if constexpr (std::is_integral_v<T>)
    return std::to_string(part);
  else if constexpr (std::is_floating_point_v<T>)
    return to_text(static_cast<double>(part));
  else if constexpr (std::ranges::range<T>)
    return "[" + join(part) + "]";
  else
    return part.str();
}

/// Out of line, so that the code for each type exists once and not in each message.
template <typename T>
[[gnu::noinline]] void append_text(std::string &text, const T &part) {
  text += to_text(part);
}
[[gnu::noinline]] inline void append_text(std::string &text, const char *part) { text += part; }

/// Concatenates the `to_text` of each part, with no separator.
template <typename... Parts>
std::string message(const Parts &...parts) {
  std::string text;
  (append_text(text, parts), ...);
  return text;
}

template <typename... Parts>
[[noreturn]] void fail(const Parts &...parts) {
  throw Error(message(parts...));
}

/// Returns the result of `action`. An `Error` from it is thrown again as a plain `Error`, with
/// `context` and ": " in front. Only then is `context` formatted.
template <typename Context, typename Action>
decltype(auto) in_context(const Context &context, Action &&action) {
  try {
    return action();
  } catch (const Error &error) {
    fail(context, ": ", error.what());
  }
}

} // namespace sartor
