// The backward ops in the graphs that AOTAutograd traces. Most differentiate what the forward op's
// rule builds. The back end decomposes the others before they arrive.
#include "import/torch/rules.h"

namespace sartor::torch {
namespace {

using NamedValue = std::pair<std::string, Value>;

/// For a backward op whose first argument is the gradient of the forward op's first result, and
/// whose other arguments have the forward op's names. `added` are those that it lacks. Returns the
/// gradients of the arguments `of`.
Tensors forward_gradients(Call &n, std::string_view op, std::initializer_list<Call::Name> of,
                          const std::vector<NamedValue> &added = {}) {
  const Rule *rule = find_rule(op).first;
  if (!rule) fail("expected a rule for ", op, ", got none");
  Tensor dy = n.input(n.node().arguments.at(0).first);
  FxNode forward = n.node();
  forward.target = op;
  forward.outputs = {forward.arguments[0].second.text};
  forward.arguments =
      joined(std::vector(forward.arguments.begin() + 1, forward.arguments.end()), added);
  Tensors leaves;
  for (Call::Name name : of) {
    auto argument = std::ranges::find(forward.arguments, name, &NamedValue::first);
    if (argument == forward.arguments.end()) fail("expected the argument ", name, ", got none");
    Value &value = argument->second;
    // A node of its own, since one argument may follow from another. The name stays, for `meta`.
    value.tensor = leaves.emplace_back(identity(n.has(name) ? n.input(name) : value.tensor));
    value.kind = Value::Kind::tensor;
  }
  Call again(forward, *n.scope);
  again.ignore({"output_mask", "bias_sizes", "input_size", "indices", "out", "logsumexp"});
  Tensor y = rule->build(again).values.at(0).tensor;
  again.expect_all_read();
  n.positional();
  return gradients(y, leaves, conform_to(with_dtype(dy, y.dtype()), y.shape()));
}

/// The name of the forward op, such as "aten.avg_pool2d.default".
std::string forward_op_of(const Call &n) {
  const std::string &target = n.node().target;
  return target.substr(0, target.rfind("_backward")) + ".default";
}

Results gradient_of_self(Call &n) { return forward_gradients(n, forward_op_of(n), {"self"}); }

template <int64_t axes>
Results adaptive_average_gradient(Call &n) {
  Tensor dy = n.input("grad_output");
  std::vector<Value> sizes;
  for (int64_t axis = -axes; axis < 0; ++axis) sizes.push_back(Value::of_integer(dy.dim(axis)));
  return forward_gradients(n, forward_op_of(n), {"self"}, {{"output_size", Value::of_list(sizes)}});
}

/// Resizing is linear, so any input gives the same gradient.
Results resize_gradient(Call &n) {
  Tensor zeros = broadcast_to(scalar_like(n.input("grad_output"), 0), n.sizes("input_size"));
  return forward_gradients(n, forward_op_of(n), {"self"}, {{"self", Value::of_tensor(zeros)}});
}

/// Adds each element of the gradient at its index into the last `axes` axes.
template <int64_t axes>
Results indexed_pool_gradient(Call &n) {
  Tensor x = n.input(), dy = n.operand("grad_output");
  int64_t first = normalize_axis(-axes, x.rank());
  Tensor zeros = flatten_from(broadcast_to(scalar_like(dy, 0), x.shape()), first);
  Tensor indices = flatten_from(n.input("indices"), first);
  return reshape(scatter_along_axis(zeros, indices, flatten_from(dy, first), -1, "add"), x.shape());
}

/// Leaves out the results that `output_mask` turns off, which have no declared type.
Results needed_among(const Call &n, Results results) {
  for (size_t i = 0; i < results.values.size(); ++i)
    if (!n.needs(i)) results.values[i] = {};
  return results;
}

Ints axes_beside_channels(const Tensor &x) { return joined(Ints{0}, axis_range(2, x.rank())); }

Results convolution_gradients(Call &n) {
  Tensor dy = n.input("grad_output");
  Tensors results = forward_gradients(n, "aten.convolution.default", {"input", "weight"});
  results.push_back(sum(with_dtype(dy, working_type(dy.dtype())), axes_beside_channels(dy)));
  return needed_among(n, results);
}

Results batch_norm_gradients(Call &n) {
  n.ignore({"running_mean", "running_var", "save_mean", "save_invstd", "eps", "output_mask"});
  DType dtype = working_type(n.input("input").dtype());
  Tensor x = n.converted("input", dtype), dy = n.converted("grad_out", dtype);
  Shape channels(x.rank(), 1);
  channels.at(1) = x.dim(1);
  auto by_channel = [&](Call::Name name) { return reshape(n.converted(name, dtype), channels); };
  bool is_training = n.flag("train");
  Tensor centred = x - by_channel(is_training ? "save_mean" : "running_mean");
  Tensor factor =
      is_training ? by_channel("save_invstd") : rsqrt(by_channel("running_var") + n.real("eps"));
  Ints axes = axes_beside_channels(x);
  Tensor of_bias = sum(dy, axes, true);
  Tensor of_weight = sum(dy * centred, axes, true) * factor;
  if (is_training) {
    Dim count = element_count(permute(x.shape(), axes));
    dy = dy - of_bias / count;
    dy = dy - centred * (of_weight * factor / count);
  }
  Tensor dx = dy * (n.has("weight") ? factor * by_channel("weight") : factor);
  return needed_among(n, Tensors{dx, reshape(of_weight, {x.dim(1)}), reshape(of_bias, {x.dim(1)})});
}

/// The gradients of x, the weight and the bias, for a norm over the axes from `first` on. All
/// operands broadcast to x, and the last two gradients are summed over the `shared` axes.
Tensors row_norm_gradients(const Tensor &x, const Tensor &dy, const Tensor &average,
                           const Tensor &factor, const Tensor &weight, int64_t first,
                           const Ints &shared) {
  Ints along = axis_range(first, x.rank());
  Tensor normalized = (x - average) * factor;
  Tensor scaled = weight ? dy * weight : dy;
  Tensor balanced = scaled - mean(scaled, along, true);
  balanced = balanced - normalized * mean(scaled * normalized, along, true);
  return {balanced * factor, sum(dy * normalized, shared), sum(dy, shared)};
}

Results layer_norm_gradients(Call &n) {
  n.ignore({"bias", "output_mask"});
  DType dtype = working_type(n.input("input").dtype());
  Tensor x = n.converted("input", dtype), dy = n.converted("grad_out", dtype);
  Tensor average = n.converted("mean", dtype), factor = n.converted("rstd", dtype);
  int64_t first = normalize_axis(-std::ssize(n.sizes("normalized_shape")), x.rank());
  return needed_among(n, row_norm_gradients(x, dy, average, factor, n.converted("weight", dtype),
                                            first, axis_range(0, first)));
}

Results group_norm_gradients(Call &n) {
  n.ignore({"N", "HxW", "output_mask"});
  Tensor given = n.input("input");
  Dim channels = n.size("C"), groups = n.size("group");
  Shape pixels = sublist(given.shape(), 2, given.rank()), ones(pixels.size(), 1);
  auto grouped = [&](Call::Name name, const Dim &batch, const Dim &members, const Shape &rest) {
    Tensor tensor = n.converted(name, working_type(given.dtype()));
    return tensor ? reshape(tensor, joined(Shape{batch, groups, members}, rest)) : tensor;
  };
  Tensor x = grouped("input", given.dim(0), channels / groups, pixels);
  Tensor dy = grouped("grad_out", given.dim(0), channels / groups, pixels);
  Tensor average = grouped("mean", given.dim(0), 1, ones),
         factor = grouped("rstd", given.dim(0), 1, ones);
  Tensor weight = grouped("weight", 1, channels / groups, ones);
  Tensors results = row_norm_gradients(x, dy, average, factor, weight, 2,
                                       joined(Ints{0}, axis_range(3, x.rank())));
  return needed_among(n, Tensors{reshape(results[0], given.shape()),
                                 reshape(results[1], {channels}), reshape(results[2], {channels})});
}

Results embedding_gradient(Call &n) {
  Tensor dy = n.operand("grad_output"), indices = with_dtype(n.input("indices"), DType::int64);
  Dim rows = n.size("num_weights");
  if (n.flag("scale_grad_by_freq")) {
    Tensor none = broadcast_to(scalar_like(dy, 0), {rows});
    Tensor counts = scatter(none, indices, scalar_like(dy, 1), 0, "add");
    dy = dy / expand_dims(take(counts, indices, 0), -1);
  }
  if (int64_t padding = n.integer("padding_idx"); padding >= 0)
    dy = where(expand_dims(equal(indices, padding), -1), 0, dy);
  return scatter(broadcast_to(scalar_like(dy, 0), {rows, dy.dim(-1)}), indices, dy, 0, "add");
}

Results gelu_gradient(Call &n) {
  Tensor slope = gelu_derivative(n.operand(), n.text("approximate", "none"));
  return n.operand("grad_output") * slope;
}

Results attention_gradients(Call &n) {
  return forward_gradients(n, forward_op_of(n), {"query", "key", "value"});
}

Results grid_sample_gradients(Call &n) {
  return needed_among(n, forward_gradients(n, forward_op_of(n), {"input", "grid"}));
}

} // namespace

std::vector<Rule> backward_rules() {
  return {
      {"aten._adaptive_avg_pool2d_backward", adaptive_average_gradient<2>},
      {"aten._adaptive_avg_pool3d_backward", adaptive_average_gradient<3>},
      {"aten._scaled_dot_product_flash_attention_for_cpu_backward", attention_gradients},
      {"aten._upsample_bicubic2d_aa_backward", resize_gradient},
      {"aten._upsample_bilinear2d_aa_backward", resize_gradient},
      {"aten._upsample_nearest_exact1d_backward", resize_gradient},
      {"aten._upsample_nearest_exact2d_backward", resize_gradient},
      {"aten._upsample_nearest_exact3d_backward", resize_gradient},
      {"aten.adaptive_max_pool2d_backward", indexed_pool_gradient<2>},
      {"aten.adaptive_max_pool3d_backward", indexed_pool_gradient<3>},
      {"aten.avg_pool2d_backward", gradient_of_self},
      {"aten.avg_pool3d_backward", gradient_of_self},
      {"aten.convolution_backward", convolution_gradients},
      {"aten.embedding_dense_backward", embedding_gradient},
      {"aten.gelu_backward", gelu_gradient},
      {"aten.grid_sampler_2d_backward", grid_sample_gradients},
      {"aten.grid_sampler_3d_backward", grid_sample_gradients},
      {"aten.max_pool2d_with_indices_backward", gradient_of_self},
      {"aten.max_pool3d_with_indices_backward", gradient_of_self},
      {"aten.native_batch_norm_backward", batch_norm_gradients},
      {"aten.native_group_norm_backward", group_norm_gradients},
      {"aten.native_layer_norm_backward", layer_norm_gradients},
      {"aten.replication_pad1d_backward", gradient_of_self},
      {"aten.replication_pad2d_backward", gradient_of_self},
      {"aten.replication_pad3d_backward", gradient_of_self},
      {"aten.upsample_bicubic2d_backward", resize_gradient},
      {"aten.upsample_bilinear2d_backward", resize_gradient},
      {"aten.upsample_linear1d_backward", resize_gradient},
      {"aten.upsample_nearest1d_backward", resize_gradient},
      {"aten.upsample_nearest2d_backward", resize_gradient},
      {"aten.upsample_nearest3d_backward", resize_gradient},
      {"aten.upsample_trilinear3d_backward", resize_gradient},
  };
}

} // namespace sartor::torch
