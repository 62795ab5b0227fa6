#include "support/message.h"

#include <array>
#include <charconv>

namespace sartor {

std::string quote(std::string_view name) {
  constexpr std::string_view hex = "0123456789abcdef";
  std::string quoted = "\"";
  for (char c : name) {
    auto byte = static_cast<unsigned char>(c);
    if (c == '"' || c == '\\')
      quoted += {'\\', c};
    else if (byte < 0x20 || byte == 0x7f)
      quoted += {'\\', 'x', hex[byte / 16], hex[byte % 16]};
    else
      quoted += c;
  }
  return quoted + '"';
}

std::string to_text(double number) {
  std::array<char, 32> digits{};
  return {digits.data(), std::to_chars(digits.begin(), digits.end(), number).ptr};
}

} // namespace sartor
