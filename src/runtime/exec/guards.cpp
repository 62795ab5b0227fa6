#include "runtime/exec/guards.h"

#include "support/dtype/element.h"
#include "support/message.h"

#include <charconv>

namespace sartor {
namespace {

constexpr std::string_view guess_rule_start = "a size that depends on data ({}) must be {}, guess ";

} // namespace

bool Guards::is_too_strict(const Error &error) const {
  return std::ranges::any_of(strict_nodes, [&](const std::string &source_loc) {
    return std::string_view(error.what()).find(source_loc + ": ") != std::string_view::npos;
  });
}

std::string Guards::str() const {
  std::vector<std::string> parts;
  parts.reserve(overridden.size());
  for (const std::string &name : overridden) parts.push_back(quote(name) + " given");
  for (const auto &[name, rank] : ranks)
    parts.push_back(quote(name) +
                    (rank == mixed_ranks ? " of mixed ranks" : message(" of rank ", rank)));
  for (const auto &[name, array] : values)
    parts.push_back(message(quote(name), " = ",
                            is_float(array.dtype()) ? to_text(get_elements<double>(array))
                                                    : to_text(get_elements<int64_t>(array))));
  for (const auto &[size, value] : sizes) parts.push_back(message(size, " = ", value));
  for (const auto &[name, value] : guesses) parts.push_back(message(name, " = ", value));
  if (has_relaxed_inputs) parts.emplace_back("shapes other than the declared ones");
  if (is_lenient) parts.emplace_back("empty operands or pools");
  return parts.empty() ? "no default input given" : join(parts, " and ");
}

std::string guess_rule(size_t index) { return message(guess_rule_start, index); }

std::optional<size_t> guess_index(std::string_view rule) {
  if (!rule.starts_with(guess_rule_start)) return std::nullopt;
  size_t index = 0;
  auto [end, error] = std::from_chars(rule.begin() + guess_rule_start.size(), rule.end(), index);
  return error == std::errc() ? std::optional(index) : std::nullopt;
}

WrongGuess::WrongGuess(std::string_view source_loc, size_t index, int64_t actual)
    : Error(message(source_loc, ": a rank or an axis that depends on data must be the same in all ",
                    "iterations of a loop, got one that changes")),
      index(index), actual(actual) {}

int64_t rank_of(const InputValue &value) {
  if (value.arrays.empty()) return 1;
  int64_t rank = value.arrays[0].rank();
  auto agrees = [&](const ArrayView &array) { return array.rank() == rank; };
  return std::ranges::all_of(value.arrays, agrees) ? rank : mixed_ranks;
}

} // namespace sartor
