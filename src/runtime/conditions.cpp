#include "runtime/conditions.h"

#include "base/element.h"
#include "base/message.h"

namespace sartor {

std::string Conditions::str() const {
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
  return parts.empty() ? "no default input given" : join(parts, " and ");
}

int64_t rank_of(const InputValue &value) {
  if (value.arrays.empty()) return 1;
  int64_t rank = value.arrays[0].rank();
  auto agrees = [&](const ArrayView &array) { return array.rank() == rank; };
  return std::ranges::all_of(value.arrays, agrees) ? rank : mixed_ranks;
}

} // namespace sartor
