// Views, and the ops that give a view where they can: reshapes, permutations and casts.
#include "import/torch/rules.h"

#include "import/common/indexing.h"
#include "support/dtype/element.h"

namespace sartor::torch {
namespace {

Results unchanged(Call &n) { return n.input(); }

/// For `to` and its like, whose result the scope converts.
Results import_to(Call &n) {
  n.ignore({"copy", "other"});
  return n.input();
}

Results import_detach(Call &n) {
  Tensor x = n.input();
  return is_float(x.dtype()) ? stop_gradient(x) : x;
}

Results import_reshape(Call &n) {
  n.ignore({"stride"});
  return reshape(n.input(), n.sizes(n.has("shape") ? "shape" : "size"));
}
Results import_reshape_as(Call &n) { return reshape(n.input(), n.input("other").shape()); }

Results import_flatten(Call &n) {
  Tensor x = n.input();
  return flatten(x, n.integer("start_dim", 0), n.integer("end_dim", -1));
}

Results import_unflatten(Call &n) {
  Tensor x = n.input();
  int64_t axis = normalize_axis(n.integer("dim"), x.rank());
  Shape sizes = n.sizes("sizes");
  if (auto inferred = std::ranges::find(sizes, Dim(-1)); inferred != sizes.end()) {
    *inferred = 1;
    *inferred = x.dim(axis) / element_count(sizes);
  }
  return reshape(x, with_axes_replaced(x.shape(), axis, axis + 1, sizes));
}

/// PyTorch keeps an axis whose size is not 1, and takes a symbolic size not to be.
Results import_squeeze(Call &n) {
  Tensor x = n.input();
  Ints axes = n.has("dim") ? n.integers("dim") : axis_range(0, x.rank());
  Shape shape;
  for (int64_t axis = 0; axis < x.rank(); ++axis)
    if (x.dim(axis) != 1 || !(contains(axes, axis) || contains(axes, axis - x.rank())))
      shape.push_back(x.dim(axis));
  return reshape(x, shape);
}

Results import_expand(Call &n) {
  n.ignore({"implicit"});
  Tensor x = n.input();
  Shape shape = n.sizes("size");
  for (int64_t back = 1; back <= std::min(x.rank(), std::ssize(shape)); ++back)
    if (shape[shape.size() - back] == -1) shape[shape.size() - back] = x.dim(-back);
  return broadcast_to(x, shape);
}

Ints swapping(int64_t rank, int64_t a, int64_t b) {
  Ints order = axis_range(0, rank);
  if (rank > 0) std::swap(order[normalize_axis(a, rank)], order[normalize_axis(b, rank)]);
  return order;
}

Ints permute_order(Call &n) {
  Ints order = n.integers("dims");
  for (int64_t &axis : order) axis = normalize_axis(axis, n.input().rank());
  return order;
}
Ints transpose_order(Call &n) {
  return swapping(n.input().rank(), n.integer("dim0"), n.integer("dim1"));
}
Ints swapaxes_order(Call &n) {
  return swapping(n.input().rank(), n.integer("axis0"), n.integer("axis1"));
}
Ints movedim_order(Call &n) {
  int64_t rank = n.input().rank();
  Ints sources = n.integers("source"), places = n.integers("destination"), order(rank, -1);
  if (rank == 0) return {};
  expect_length("destination", places, std::ssize(sources));
  for (size_t i = 0; i < sources.size(); ++i)
    order[normalize_axis(places[i], rank)] = normalize_axis(sources[i], rank);
  for (int64_t axis = 0; axis < rank; ++axis)
    if (!contains(order, axis)) *std::ranges::find(order, -1) = axis;
  return order;
}
Ints matrix_order(Call &n) { return swapping(n.input().rank(), -2, -1); }
Ints reversed_order(Call &n) {
  Ints order = axis_range(0, n.input().rank());
  std::ranges::reverse(order);
  return order;
}

template <Ints (*Order)(Call &)>
Rule permuting(std::string_view op) {
  return {
      op, [](Call &n) -> Results { return transpose(n.input(), Order(n)); }, Sharing::view,
      [](Call &n, const Tensor &part) { return transpose(part, inverse_permutation(Order(n))); }};
}

/// A permutation that also conjugates.
template <Ints (*Order)(Call &)>
Rule conjugating(std::string_view op) {
  static constexpr auto flipped = [](const Tensor &x, const Ints &order) {
    return transpose(is_complex(x.dtype()) ? conjugate(x) : x, order);
  };
  return {op, [](Call &n) -> Results { return flipped(n.input(), Order(n)); }, Sharing::view,
          [](Call &n, const Tensor &part) { return flipped(part, Order(n)); }};
}

DType unsigned_of_size(int64_t bytes) {
  return bytes == 1   ? DType::uint8
         : bytes == 2 ? DType::uint16
         : bytes == 4 ? DType::uint32
                      : DType::uint64;
}

/// The little-endian bytes of `x` as another type. The last axis grows or shrinks to hold them.
Tensor bytes_as(const Tensor &x, DType dtype) {
  if (x.dtype() == dtype) return x;
  if (is_complex(x.dtype())) {
    Tensor pairs = interleave({at_least_vector(real(x)), at_least_vector(imag(x))}, -1);
    Tensor y = bytes_as(pairs, dtype);
    return x.rank() == 0 ? reshape(y, {}) : y;
  }
  if (is_complex(dtype)) {
    Tensor pairs = bytes_as(at_least_vector(x), DType::float32);
    Tensor real_part = slice(pairs, {0}, {unbounded_size}, {-1}, {2});
    Tensor y = complex(real_part, slice(pairs, {1}, {unbounded_size}, {-1}, {2}));
    return x.rank() == 0 ? reshape(y, {}) : y;
  }
  auto from = static_cast<int64_t>(dtype_size(x.dtype())),
       to = static_cast<int64_t>(dtype_size(dtype));
  if (from == to) return bit_cast(x, dtype);
  int64_t narrow = std::min(from, to), parts = std::max(from, to) / narrow;
  Tensor shifts = astype(iota(graph_of(x), parts) * (8 * narrow), unsigned_of_size(narrow * parts));
  Tensor bits = bit_cast(x, unsigned_of_size(from));
  if (from > to) {
    Tensor pieces = astype(right_shift(expand_dims(bits, -1), shifts), unsigned_of_size(to));
    return bit_cast(flatten(pieces, -2, -1), dtype);
  }
  Shape grouped = with_axes_replaced(x.shape(), x.rank() - 1, x.rank(), {x.dim(-1) / parts, parts});
  return bit_cast(sum(left_shift(astype(reshape(bits, grouped), shifts.dtype()), shifts), -1),
                  dtype);
}

} // namespace

std::vector<Rule> view_rules() {
  return {
      {"aten._reshape_alias", import_reshape, Sharing::reshape},
      {"aten._reshape_copy", import_reshape},
      {"aten._to_copy", unchanged},
      {"aten._unsafe_view", import_reshape, Sharing::reshape},
      conjugating<matrix_order>("aten.adjoint"),
      {"aten.alias", unchanged, Sharing::reshape},
      {"aten.broadcast_to", import_expand, Sharing::view},
      {"aten.clone", unchanged},
      {"aten.contiguous", unchanged, Sharing::if_possible},
      {"aten.copy",
       [](Call &n) -> Results {
         return broadcast_to(n.converted("src", n.result_type()), n.input().shape());
       }},
      {"aten.detach", import_detach, Sharing::reshape},
      {"aten.expand", import_expand, Sharing::view},
      {"aten.expand_as",
       [](Call &n) -> Results { return broadcast_to(n.input(), n.input("other").shape()); },
       Sharing::view},
      {"aten.flatten", import_flatten, Sharing::if_possible},
      {"aten.lift", unchanged},
      {"aten.lift_fresh", unchanged, Sharing::reshape},
      conjugating<matrix_order>("aten.mH"),
      permuting<matrix_order>("aten.mT"),
      conjugating<reversed_order>("aten.matrix_H"),
      permuting<movedim_order>("aten.moveaxis"),
      permuting<movedim_order>("aten.movedim"),
      permuting<reversed_order>("aten.numpy_T"),
      permuting<permute_order>("aten.permute"),
      {"aten.ravel", [](Call &n) -> Results { return flatten(n.input()); }, Sharing::if_possible},
      {"aten.reshape", import_reshape, Sharing::if_possible},
      {"aten.reshape_as", import_reshape_as, Sharing::if_possible},
      {"aten.squeeze", import_squeeze, Sharing::reshape},
      permuting<swapaxes_order>("aten.swapaxes"),
      permuting<transpose_order>("aten.swapdims"),
      permuting<reversed_order>("aten.t"),
      {"aten.to", import_to, Sharing::if_possible},
      permuting<transpose_order>("aten.transpose"),
      {"aten.type_as", import_to, Sharing::if_possible},
      {"aten.unflatten", import_unflatten, Sharing::reshape},
      {"aten.unsqueeze",
       [](Call &n) -> Results { return expand_dims(n.input(), n.integer("dim")); },
       Sharing::reshape},
      {"aten.view", import_reshape, Sharing::reshape},
      {"aten.view.dtype", [](Call &n) -> Results { return bytes_as(n.input(), n.result_type()); },
       Sharing::view,
       [](Call &n, const Tensor &part) { return bytes_as(part, n.input().dtype()); }},
      {"aten.view_as", import_reshape_as, Sharing::reshape},
  };
}

} // namespace sartor::torch
