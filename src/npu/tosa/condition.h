// A rule written as text over named integers ("facts"), such as "dilation_y * KH <= MAX_KERNEL".
// Both TOSA's own rules and the rules in a target file take this form.
#pragma once

#include "support/shape/shape.h"

namespace sartor::tosa {

using Facts = Bindings;

/// Comparisons joined by " or ". Each side is an integer expression in the syntax of `Dim`.
class Condition {
public:
  /// Throws if `text` does not parse.
  explicit Condition(std::string text);

  const std::string &text() const { return text_; }
  /// The facts that the condition uses, perhaps with repeats.
  std::vector<std::string> names() const;
  /// Whether any comparison is true. One that overflows, or uses a name that `facts` lacks, is
  /// false.
  bool holds(const Facts &facts) const;
  /// The values of the left and the right side of the first comparison, as text.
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

/// Splits at `separator`, trims spaces from each part, and drops empty parts.
std::vector<std::string> split_text(std::string_view text, std::string_view separator);

} // namespace sartor::tosa
