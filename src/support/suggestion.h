// Spelling suggestions for error messages.
#pragma once

#include <string>
#include <vector>

namespace sartor {

/// The end of a message about the unknown name `given`: `; did you mean "x"?` with the nearest of
/// the `known` names, or an empty string if none is near.
std::string suggestion(std::string_view given, const std::vector<std::string> &known);

/// For things that each have a `name`.
template <typename Range>
std::string suggestion_among(std::string_view given, const Range &things) {
  std::vector<std::string> names;
  names.reserve(things.size());
  for (const auto &thing : things) names.push_back(thing.name);
  return suggestion(given, names);
}

} // namespace sartor
