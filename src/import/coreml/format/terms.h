// Parses the term syntax that types, values, calls and attributes share in model.mil.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace sartor::coreml {

/// `key = word<parameters>(items)`, of which each part may be absent. Square brackets and braces
/// hold items as round ones do.
struct Term {
  std::string_view key, word;
  /// If set, `word` is the text between the quotes.
  bool is_quoted = false;
  bool has_items = false;
  std::vector<Term> parameters, items;

  /// Null where no item has that key.
  const Term *find(std::string_view item_key) const;
  /// `word` with its escape sequences resolved. Throws unless it is quoted.
  std::string text() const;
  /// These parse `word`, and throw if it is no such number. "true" and "false" are the integers 1
  /// and 0.
  int64_t integer() const;
  double real() const;
  /// The leaf terms among the items, recursively and in order.
  std::vector<const Term *> leaves() const;
};

/// A cursor over model.mil that skips spaces and comments. Terms point into `text`, which must
/// outlive them.
class TermReader {
public:
  explicit TermReader(std::string_view text) : text_(text), rest_(text) {}

  bool at_end();
  bool peek(char symbol);
  /// Consumes `symbol` if it comes next. `expect` throws if it does not.
  bool accept(std::string_view symbol);
  void expect(std::string_view symbol);
  std::string_view word();
  Term term(int depth = 0);
  /// A type, which is a term that takes no items.
  Term type(int depth = 0);
  /// The current line number.
  int64_t line() const;
  [[noreturn]] void refuse(std::string_view expected) const;

private:
  void skip_space();
  std::string_view quoted();
  std::vector<Term> terms_until(std::string_view closer, int depth);

  std::string_view text_, rest_;
};

} // namespace sartor::coreml
