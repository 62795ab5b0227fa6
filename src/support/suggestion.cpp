#include "support/suggestion.h"

#include "support/message.h"

#include <cctype>
#include <numeric>

namespace sartor {
namespace {

constexpr size_t longest_name = 256;

/// The edit distance, ignoring case: insertions, deletions, substitutions and adjacent swaps.
size_t edits_between(std::string_view a, std::string_view b) {
  auto same = [&](size_t i, size_t j) {
    return std::tolower(static_cast<unsigned char>(a[i])) ==
           std::tolower(static_cast<unsigned char>(b[j]));
  };
  std::vector<size_t> older(b.size() + 1), previous = older, current = older;
  std::iota(previous.begin(), previous.end(), 0);
  for (size_t i = 0; i < a.size(); ++i) {
    current[0] = i + 1;
    for (size_t j = 0; j < b.size(); ++j) {
      current[j + 1] =
          std::min({previous[j + 1] + 1, current[j] + 1, previous[j] + (same(i, j) ? 0 : 1)});
      if (i > 0 && j > 0 && same(i, j - 1) && same(i - 1, j))
        current[j + 1] = std::min(current[j + 1], older[j - 1] + 1);
    }
    older.swap(previous);
    previous.swap(current);
  }
  return previous.back();
}

} // namespace

std::string suggestion(std::string_view given, const std::vector<std::string> &known) {
  constexpr size_t min_part = 4;
  if (given.size() > longest_name) return {};
  const std::string *best = nullptr;
  size_t fewest = SIZE_MAX;
  for (const std::string &name : known) {
    if (name.size() > longest_name) continue;
    size_t edits = edits_between(given, name);
    bool is_near = edits <= (given.size() + 1) / 3 ||
                   (given.size() >= min_part && name.find(given) != std::string::npos);
    if (!is_near || edits > fewest || (edits == fewest && name > *best)) continue;
    best = &name;
    fewest = edits;
  }
  return best ? message("; did you mean ", quote(*best), "?") : "";
}

} // namespace sartor
