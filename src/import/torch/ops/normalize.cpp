// Batch, layer, group and RMS norms.
#include "import/torch/rules.h"

namespace sartor::torch {
namespace {

/// An argument in the result's working type, or null if it is left out.
Tensor optional_operand(Call &n, std::string_view name) {
  return n.converted(name, working_type(n.result_type()));
}

/// A vector with an entry for each channel of `x`, all `fallback` if the argument is left out.
Tensor per_channel(Call &n, std::string_view name, const Tensor &x, double fallback) {
  return n.has(name) ? optional_operand(n, name)
                     : broadcast_to(scalar_like(x, fallback), {x.dim(1)});
}

/// The mean and the reciprocal deviation over `axes`, which the native ops give for the backward
/// pass.
Tensors norm_statistics(const Tensor &x, const Ints &axes, bool keeps_axes, double epsilon) {
  Tensor average = mean(x, axes, keeps_axes);
  return {average, rsqrt(var(x, axes, keeps_axes) + epsilon)};
}

Results import_layer_norm(Call &n) {
  n.ignore({"cudnn_enable"});
  Tensor x = n.operand("input"), scale = optional_operand(n, "weight"),
         bias = optional_operand(n, "bias");
  int64_t axis = x.rank() - std::ssize(n.sizes("normalized_shape"));
  double epsilon = n.real("eps", 1e-5);
  Tensors results{layer_norm(x, scale, bias, axis, epsilon)};
  if (!n.needs(1) && !n.needs(2)) return results;
  return joined(results, norm_statistics(x, axis_range(axis, x.rank()), true, epsilon));
}

Results import_rms_norm(Call &n) {
  Tensor x = n.operand("input"), scale = optional_operand(n, "weight");
  double machine_epsilon = x.dtype() == DType::float64 ? 0x1p-52 : 0x1p-23;
  return rms_norm(x, scale, x.rank() - std::ssize(n.sizes("normalized_shape")),
                  n.real("eps", machine_epsilon));
}

Results import_group_norm(Call &n) {
  n.ignore({"cudnn_enabled", "N", "C", "HxW"});
  Tensor x = n.operand("input"), scale = per_channel(n, "weight", x, 1),
         bias = per_channel(n, "bias", x, 0);
  Dim groups = n.size(n.has("group") ? "group" : "num_groups");
  double epsilon = n.real("eps", 1e-5);
  Tensors results{group_norm(x, scale, bias, groups, epsilon)};
  if (!n.needs(1) && !n.needs(2)) return results;
  Dim members = element_count(sublist(x.shape(), 1, x.rank())) / groups;
  return joined(results,
                norm_statistics(reshape(x, {x.dim(0), groups, members}), {2}, false, epsilon));
}

/// Gives the result, the batch's two statistics, and the next running mean and variance. Unless
/// `is_functional`, it also writes those two to its arguments.
Results batch_normalized(Call &n, bool is_functional) {
  n.ignore({"cudnn_enabled"});
  Tensor x = n.operand("input"), scale = per_channel(n, "weight", x, 1),
         bias = per_channel(n, "bias", x, 0);
  Tensor average = per_channel(n, "running_mean", x, 0),
         variance = per_channel(n, "running_var", x, 1);
  double epsilon = n.real("eps"), momentum = n.real("momentum");
  if (!n.flag("training")) {
    Tensor y = batch_norm(x, scale, bias, average, variance, 1, epsilon);
    Tensor nothing = n.needs(1) || n.needs(2) ? constant(n.graph, Array()) : Tensor();
    return Tensors{y, nothing, nothing, average, variance};
  }
  Tensors next = batch_norm_training(x, scale, bias, average, variance, 1, epsilon, momentum);
  if (!is_functional && n.has("running_mean")) write_to(n.value("running_mean"), next[1]);
  if (!is_functional && n.has("running_var")) write_to(n.value("running_var"), next[2]);
  Tensors batch = norm_statistics(x, joined(Ints{0}, axis_range(2, x.rank())), false, epsilon);
  return Tensors{next[0], batch[0], batch[1], next[1], next[2]};
}

Results import_batch_norm(Call &n) { return batch_normalized(n, false); }

} // namespace

std::vector<Rule> normalize_rules() {
  return {
      {"aten._native_batch_norm_legit", import_batch_norm},
      {"aten._native_batch_norm_legit_functional",
       [](Call &n) -> Results { return batch_normalized(n, true); }},
      {"aten._native_batch_norm_legit_no_training", import_batch_norm},
      {"aten.batch_norm", import_batch_norm},
      {"aten.group_norm", import_group_norm},
      {"aten.layer_norm", import_layer_norm},
      {"aten.native_batch_norm", import_batch_norm},
      {"aten.native_group_norm", import_group_norm},
      {"aten.native_layer_norm", import_layer_norm},
      {"aten.rms_norm", import_rms_norm},
  };
}

} // namespace sartor::torch
