#include "import/coreml/format/terms.h"

#include "import/coreml/format/program.h"
#include "support/message.h"

#include <charconv>

namespace sartor::coreml {
namespace {

bool is_in_word(char c) {
  constexpr std::string_view others = " \t\r\n()[]{}<>,;=\"";
  return others.find(c) == std::string_view::npos;
}

void add_leaves(const Term &term, std::vector<const Term *> &leaves) {
  if (!term.has_items) leaves.push_back(&term);
  for (const Term &item : term.items) add_leaves(item, leaves);
}

} // namespace

const Term *Term::find(std::string_view item_key) const {
  auto found = std::ranges::find(items, item_key, &Term::key);
  return found == items.end() ? nullptr : &*found;
}

std::string Term::text() const {
  if (!is_quoted) fail("expected a string, got ", quote(word));
  std::string plain;
  for (size_t i = 0; i < word.size(); ++i) {
    bool is_escape = word[i] == '\\';
    char c = word[is_escape ? ++i : i];
    plain += is_escape && c == 'n' ? '\n' : is_escape && c == 't' ? '\t' : c;
  }
  return plain;
}

int64_t Term::integer() const {
  if (word == "true" || word == "false") return word == "true" ? 1 : 0;
  int64_t value = 0;
  auto [end, error] = std::from_chars(word.begin(), word.end(), value);
  if (error != std::errc() || end != word.end()) fail("expected an integer, got ", quote(word));
  return value;
}

double Term::real() const {
  bool is_negative = word.starts_with('-');
  std::string_view digits = word.substr(is_negative || word.starts_with('+') ? 1 : 0);
  bool is_hex = digits.starts_with("0x");
  digits.remove_prefix(is_hex ? 2 : 0);
  double value = 0;
  auto [end, error] = std::from_chars(digits.begin(), digits.end(), value,
                                      is_hex ? std::chars_format::hex : std::chars_format::general);
  if (error != std::errc() || end != digits.end()) fail("expected a number, got ", quote(word));
  return is_negative ? -value : value;
}

std::vector<const Term *> Term::leaves() const {
  std::vector<const Term *> found;
  add_leaves(*this, found);
  return found;
}

void TermReader::skip_space() {
  while (true) {
    rest_.remove_prefix(std::min(rest_.find_first_not_of(" \t\r\n"), rest_.size()));
    if (!rest_.starts_with("//")) return;
    rest_.remove_prefix(std::min(rest_.find('\n'), rest_.size()));
  }
}

bool TermReader::at_end() {
  skip_space();
  return rest_.empty();
}

bool TermReader::peek(char symbol) { return !at_end() && rest_.front() == symbol; }

bool TermReader::accept(std::string_view symbol) {
  if (at_end() || !rest_.starts_with(symbol)) return false;
  rest_.remove_prefix(symbol.size());
  return true;
}

void TermReader::expect(std::string_view symbol) {
  if (!accept(symbol)) refuse(quote(symbol));
}

int64_t TermReader::line() const {
  return 1 + std::ranges::count(text_.substr(0, text_.size() - rest_.size()), '\n');
}

void TermReader::refuse(std::string_view expected) const {
  fail("expected ", expected, ", got ",
       rest_.empty() ? "the end of the file" : quote(rest_.substr(0, 24)));
}

std::string_view TermReader::word() {
  skip_space();
  std::string_view found(rest_.begin(), std::ranges::find_if_not(rest_, is_in_word));
  if (found.empty()) refuse("a name or a number");
  rest_.remove_prefix(found.size());
  return found;
}

std::string_view TermReader::quoted() {
  size_t end = 0;
  while (end < rest_.size() && rest_[end] != '"') end += rest_[end] == '\\' ? 2 : 1;
  if (end >= rest_.size()) fail("expected a closing quote, got the end of the file");
  std::string_view found = rest_.substr(0, end);
  rest_.remove_prefix(end + 1);
  return found;
}

std::vector<Term> TermReader::terms_until(std::string_view closer, int depth) {
  if (depth >= max_nesting) fail("brackets may nest ", max_nesting, " deep, got more");
  std::vector<Term> terms;
  while (!accept(closer)) {
    if (!terms.empty() && !accept(",")) refuse(message("\",\" or ", quote(closer)));
    Term next = term(depth + 1);
    if (accept("=")) {
      std::string_view key = next.word;
      next = term(depth + 1);
      next.key = key;
    }
    terms.push_back(std::move(next));
  }
  return terms;
}

Term TermReader::type(int depth) {
  Term found;
  found.word = word();
  if (accept("<")) found.parameters = terms_until(">", depth);
  return found;
}

Term TermReader::term(int depth) {
  Term found;
  if (accept("\"")) {
    found.is_quoted = true;
    found.word = quoted();
    return found;
  }
  if (!peek('(') && !peek('[') && !peek('{')) found = type(depth);
  std::string_view closer = accept("(")           ? ")"
                            : !found.word.empty() ? ""
                            : accept("[")         ? "]"
                            : accept("{")         ? "}"
                                                  : "";
  found.has_items = !closer.empty();
  if (found.has_items) found.items = terms_until(closer, depth);
  return found;
}

} // namespace sartor::coreml
