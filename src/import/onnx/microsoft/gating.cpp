// The gates of recent decoders, and hyper-connections, whose residual stream has several branches.
#include "import/onnx/microsoft/rules.h"

namespace sartor::onnx::microsoft {
namespace {

/// `y` in the type and the shape of the first input.
Tensor like_input(Node &n, const Tensor &y) {
  return astype(reshape(y, n.input(0).shape()), n.input(0).dtype());
}

Tensor unit_rms(Node &n, const Tensor &x) { return rms_norm(x, {}, -1, n.real("epsilon", 1e-5F)); }

Results gated_add(Node &n) {
  Tensor x = wide(n.input(0)), y = wide(n.input(1));
  return like_input(n, x + y * wide(n.input(2)));
}

Results scaled_silu(Node &n) {
  double alpha = n.real("alpha", 1);
  Tensor x = wide(n.input(0)), scale = wide(n.optional_input(1));
  return like_input(n, silu(scale ? x * reshape(scale, {}) : x * alpha));
}

/// Each group of as many elements as the scale has is normalised alone.
Results gated_norm(Node &n) {
  std::string activation = n.text("activation", "silu");
  expect_choice("activation", activation, {"silu", "swish", "sigmoid"});
  Tensor x = wide(n.input(0)), scale = flatten_from(wide(n.input(1)), 0), gate = wide(n.input(2));
  const Dim &size = scale.dim(0);
  Tensor y = reshape(unit_rms(n, split_last_axis(x, {x.dim(-1) / size, size})) * scale, x.shape());
  return like_input(n, y * (activation == "sigmoid" ? sigmoid(gate) : silu(gate)));
}

Results engram_gate(Node &n) {
  auto normed = [&](const Tensor &x, size_t scale) {
    Tensor unit = unit_rms(n, wide(x));
    return unit * wide(n.input(scale));
  };
  expect_rank("the key", n.input(0), 4);
  Tensor key = normed(n.input(0), 3), query = normed(n.input(1), 4);
  Tensor root = sqrt(scalar_like(key, 1) * key.dim(3));
  Tensor score = sum(key * query, 3, true) / root, magnitude = sqrt(maximum(abs(score), 1e-6));
  Tensor gate = sigmoid(sign(score) * magnitude);
  Tensor y = gate * expand_dims(wide(n.input(2)), 2);
  return Tensors{like_input(n, y), n.optional_input(5) ? like_input(n, normed(y, 5)) : Tensor()};
}

/// The first input as [..., branches, hidden]. With `num_branches`, it has those two as one axis.
Tensor branches_of(Node &n) {
  Tensor x = wide(n.input(0));
  if (n.integer("num_branches", 0) == 0) {
    if (x.rank() < 2)
      fail("without num_branches, the input must have rank 2 or more, got ", x.type());
    return x;
  }
  int64_t branches = at_least(n, "num_branches", 1);
  return split_last_axis(x, {branches, x.dim(-1) / branches});
}

/// Gates for each branch or for each element, in a shape that broadcasts to the branches.
Tensor branch_gates(const Tensor &gates, const Tensor &branches) {
  if (gates.rank() == branches.rank()) return wide(gates);
  const Dim &count = branches.dim(-2);
  return split_last_axis(wide(gates), {count, gates.dim(-1) / count});
}

Results branchwise_norm(Node &n) {
  Tensor y = unit_rms(n, branches_of(n));
  if (Tensor scale = n.optional_input(1)) y = y * reshape(wide(scale), {-1, y.dim(-1)});
  return like_input(n, y);
}

Results mix_branches_before(Node &n) {
  Tensor x = branches_of(n);
  return astype(sum(x * branch_gates(n.input(1), x), -2) * n.real("reduction_scale", 1),
                n.input(0).dtype());
}

Results mix_branches_after(Node &n) {
  Tensor x = branches_of(n), gates = branch_gates(n.input(2), x);
  if (Tensor mix = n.optional_input(3)) x = matmul(transpose_matrices(wide(mix)), x);
  return like_input(n, x + gates * expand_dims(wide(n.input(1)), -2));
}

} // namespace

std::vector<Rule> gating_rules() {
  return {
      {"com.microsoft.BranchwiseRMSNorm", 1, branchwise_norm},
      {"com.microsoft.EngramGate", 1, engram_gate},
      {"com.microsoft.GatedAdd", 1, gated_add},
      {"com.microsoft.GatedRMSNorm", 1, gated_norm},
      {"com.microsoft.HyperConnectionPostMix", 1, mix_branches_after},
      {"com.microsoft.HyperConnectionPreMix", 1, mix_branches_before},
      {"com.microsoft.ScaledSiLU", 1, scaled_silu},
  };
}

} // namespace sartor::onnx::microsoft
