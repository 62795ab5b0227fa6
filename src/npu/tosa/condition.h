// A rule as text over named numbers, such as "dilation_y * KH <= MAX_KERNEL". TOSA's own rules and
// those of a target's file are written this way.
#pragma once

#include "support/shape/shape.h"

namespace sartor::tosa {

using Facts = Bindings;

/// Comparisons joined by " or ". Each side is an integer expression, as a symbolic size is.
class Condition {
public:
  explicit Condition(std::string text);

  const std::string &text() const { return text_; }
  std::vector<std::string> names() const;
  bool holds(const Facts &facts) const;
  /// The two sides of the first comparison.
  std::string actual(const Facts &facts) const { return side(comparisons_[0].left, facts); }
  std::string limit(const Facts &facts) const { return side(comparisons_[0].right, facts); }

private:
  struct Comparison {
    Dim left;
    std::string_view relation;
    Dim right;
  };
  static Comparison parse(std::string_view text);
  static std::string side(const Dim &expression, const Facts &facts);

  std::string text_;
  std::vector<Comparison> comparisons_;
};

/// Without empty parts, and without the spaces around each.
std::vector<std::string> split_text(std::string_view text, std::string_view separator);

} // namespace sartor::tosa
