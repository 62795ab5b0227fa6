#include "import/coreml/rules.h"

namespace sartor::coreml {
namespace {

Tensor for_each_channel(Call &n, Call::Name name, double fallback) {
  Tensor x = n.input();
  return n.has(name) ? n.input(name) : broadcast_to(scalar_like(x, fallback), {x.dim(1)});
}

Results by_statistics(Call &n) {
  std::array operands{for_each_channel(n, "gamma", 1), for_each_channel(n, "beta", 0),
                      n.input("mean"), n.input("variance")};
  return batch_norm(n.input(), operands[0], operands[1], operands[2], operands[3], 1,
                    n.real("epsilon", 1e-5));
}

Results by_instance(Call &n) {
  std::array operands{for_each_channel(n, "gamma", 1), for_each_channel(n, "beta", 0)};
  return instance_norm(n.input(), operands[0], operands[1], n.real("epsilon", 1e-5));
}

Results by_length(Call &n) {
  Tensor x = n.input();
  return x / sqrt(sum(square(x), {-3, -2, -1}, true) + n.real("epsilon", 1e-6));
}

Results by_layer(Call &n) {
  Tensor x = n.input();
  Ints axes = resolve_axes(n.integers("axes", axis_range(0, x.rank())), x.rank());
  if (axes.empty()) fail("expected some axes, got none");
  Ints order = axis_range(0, x.rank());
  std::ranges::stable_partition(order, [&](int64_t axis) { return !contains(axes, axis); });
  auto parameter = [&](Call::Name name) {
    Tensor given = n.optional_input(name);
    bool is_in_shape = !given || given.rank() == std::ssize(axes);
    return is_in_shape ? given : reshape(given, permute(x.shape(), axes));
  };
  Tensor gamma = parameter("gamma"), beta = parameter("beta");
  bool are_last = std::ranges::is_sorted(order);
  Tensor y = layer_norm(are_last ? x : transpose(x, order), gamma, beta, -std::ssize(axes),
                        n.real("epsilon", 1e-5));
  return are_last ? y : transpose(y, inverse_permutation(order));
}

Results by_neighbours(Call &n) {
  int64_t size = n.integer("size");
  // As in PyTorch, a window of even size has one more channel before its centre than after.
  auto mirrored = [&](const Tensor &x) { return size % 2 == 0 ? flip(x, 1) : x; };
  return mirrored(local_response_norm(mirrored(n.input()), size, n.real("alpha", 1e-4),
                                      n.real("beta", 0.75), n.real("k", 1)));
}

} // namespace

std::vector<Rule> normalize_rules() {
  return {
      {"batch_norm", 15, by_statistics},
      {"instance_norm", 15, by_instance},
      {"l2_norm", 15, by_length},
      {"layer_norm", 15, by_layer},
      {"local_response_norm", 15, by_neighbours},
      {"softmax", 15, [](Call &n) -> Results { return softmax(n.input(), n.integer("axis", -1)); }},
  };
}

} // namespace sartor::coreml
