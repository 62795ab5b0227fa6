// Core ML's lists are arrays that grow when they are written past their end.
#include "import/coreml/rules.h"

#include "support/dtype/element.h"

namespace sartor::coreml {
namespace {

Tensor zeros(const Graph &graph, DType dtype, const Shape &shape) {
  return broadcast_to(constant(graph, scalar_array(dtype, 0)), shape);
}

Tensor position_in(const Tensor &index) { return astype(reshape(index, {}), DType::int64); }

/// The list, with copies of `filler` at its end where it is shorter than `length`.
Tensor extended(const Tensor &list, const Tensor &length, const Tensor &filler) {
  return for_loop(
      list_length(list), length,
      [&](const Tensor &, const Tensors &now) { return Tensors{list_push(now[0], filler)}; },
      {list})[0];
}

Tensor with_entry(const Tensor &list, const Tensor &index, const Tensor &value) {
  Tensor filler = zeros(graph_of(list), value.dtype(), value.shape());
  Tensor longer = extended(list, index + 1, filler);
  Tensor place = where(less(index, 0), index + list_length(longer), index);
  return list_insert(list_erase(longer, index), value, place);
}

Results made(Call &n) {
  n.ignore("dynamic_length");
  Shape shape;
  // A string stands for a size that the first write decides.
  for (const Held &size : n.has("elem_shape") ? n.all_held("elem_shape") : std::vector<Held>())
    shape = joined(shape, size.working ? n.known.bound_sizes(size.working, false) : Shape{0});
  DType dtype = working_type(element_type(n.text("dtype", "fp32")).dtype);
  Tensor length = n.has("init_length") ? position_in(n.input("init_length"))
                                       : constant(n.graph, Array::scalar<int64_t>(1));
  Tensor filler = zeros(n.graph, dtype, shape);
  return extended(n.graph.empty_list(dtype), length, filler);
}

Results read(Call &n) {
  Tensor list = n.input("ls");
  return list_get(list, position_in(n.input("index")));
}

Results list_written(Call &n) {
  std::array operands{n.input("ls"), position_in(n.input("index")), n.input("value")};
  return with_entry(operands[0], operands[1], operands[2]);
}

/// Calls `step` with the iteration number, that iteration's entry of `indices`, and the list so
/// far.
Tensor for_each_index(Call &n, const Tensor &initial, const auto &step) {
  Tensor indices = reshape(n.input("indices"), {-1});
  return for_loop(0, indices.dim(0),
                  [&](const Tensor &turn, const Tensors &now) {
                    return Tensors{step(turn, position_in(take(indices, turn, 0)), now[0])};
                  },
                  {initial})[0];
}

Results list_gathered(Call &n) {
  Tensor list = n.input("ls");
  return list_stack(for_each_index(n, n.graph.empty_list(list.dtype()),
                                   [&](const Tensor &, const Tensor &index, const Tensor &picked) {
                                     return list_push(picked, list_get(list, index));
                                   }));
}

Results list_scattered(Call &n) {
  Tensor values = n.input("value");
  return for_each_index(n, n.input("ls"),
                        [&](const Tensor &turn, const Tensor &index, const Tensor &list) {
                          return with_entry(list, index, take(values, turn, 0));
                        });
}

} // namespace

std::vector<Rule> list_rules() {
  return {
      {"list_gather", 15, list_gathered},
      {"list_length", 15, [](Call &n) -> Results { return list_length(n.input("ls")); }},
      {"list_read", 15, read},
      {"list_scatter", 15, list_scattered},
      {"list_write", 15, list_written},
      {"make_list", 15, made},
  };
}

} // namespace sartor::coreml
