#include "passes/layout/reordering.h"

namespace sartor {
namespace {

/// A group of axes of a reshape's operand, and the axes of the result that hold the same elements.
struct Regrouping {
  Ints from, to;
};

Ints long_axes(const Shape &shape) {
  Ints axes = axis_range(0, std::ssize(shape));
  std::erase_if(axes, [&](int64_t axis) { return shape[axis] == 1; });
  return axes;
}

/// The shortest prefixes of `rest` whose element counts are provably equal, or else all of `rest`.
Regrouping first_regrouping(const Shape &from, const Shape &to, const Regrouping &rest) {
  for (int64_t i = 1; i < std::ssize(rest.from); ++i)
    for (int64_t j = 1; j < std::ssize(rest.to); ++j) {
      Regrouping part{sublist(rest.from, 0, i), sublist(rest.to, 0, j)};
      if (element_count(permute(from, part.from)) == element_count(permute(to, part.to)))
        return part;
    }
  return rest;
}

/// Splits a reshape into independent groups of axes, ignoring axes of size 1.
std::vector<Regrouping> regroupings(const Shape &from, const Shape &to) {
  std::vector<Regrouping> parts;
  for (Regrouping rest{long_axes(from), long_axes(to)}; !rest.from.empty() && !rest.to.empty();) {
    const Regrouping &part = parts.emplace_back(first_regrouping(from, to, rest));
    rest = {sublist(rest.from, std::ssize(part.from), std::ssize(rest.from)),
            sublist(rest.to, std::ssize(part.to), std::ssize(rest.to))};
  }
  return parts;
}

/// Inserts each missing axis after its predecessor, but keeps the last axis last.
Ints with_unit_axes(Ints axes, int64_t rank) {
  for (int64_t axis = 0; axis < rank; ++axis) {
    if (contains(axes, axis)) continue;
    auto place = axis == 0 ? axes.begin() : std::ranges::find(axes, axis - 1) + 1;
    axes.insert(std::min(place, axes.end() - 1), axis);
  }
  return axes;
}

} // namespace

Tensor Reordered::tensor() const {
  return std::ranges::is_sorted(order) ? source : transpose(source, order);
}

bool Reordered::is_channels_first() const {
  return order.size() >= 3 && order == inverse_permutation(channels_last_order(std::ssize(order)));
}

Reordered Reordered::taken(const Tensor &indices, int64_t axis) const {
  int64_t along = order[axis];
  Ints widened;
  for (int64_t entry : order)
    widened = joined(widened, entry == along  ? axis_range(along, along + indices.rank())
                              : entry < along ? Ints{entry}
                                              : Ints{entry + indices.rank() - 1});
  return {take(source, indices, along), widened};
}

std::optional<Reordered> Reordered::reshaped(const Shape &shape) const {
  std::vector<Regrouping> parts = regroupings(permute(source.shape(), order), shape);
  if (parts.empty() || contains(shape, Dim(0))) return std::nullopt;
  for (Regrouping &part : parts) part.from = permute(order, part.from);
  std::ranges::sort(parts, {}, [](const Regrouping &part) { return part.from[0]; });

  Ints from, to;
  for (const Regrouping &part : parts) {
    if (!from.empty() && std::ranges::min(part.from) < std::ranges::max(from)) return std::nullopt;
    from = joined(from, part.from);
    to = joined(to, part.to);
  }
  // A shuffle of the channels alone is worth its copy.
  bool copies = !std::ranges::is_sorted(from);
  if (copies && std::ranges::is_sorted(to)) return std::nullopt;
  Tensor moved = copies ? transpose(source, with_unit_axes(from, source.rank())) : source;
  to = with_unit_axes(to, std::ssize(shape));
  return Reordered{reshape(moved, permute(shape, to)), inverse_permutation(to)};
}

} // namespace sartor
