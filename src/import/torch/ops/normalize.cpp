// Batch, layer, group, instance and RMS norms.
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
  int64_t axis = x.rank() - std::ssize(n.sizes("normalized_shape"));
  double epsilon = n.real("eps", machine_epsilon);
  Tensor y = rms_norm(x, scale, axis, epsilon);
  if (!n.needs(1)) return y;
  return Tensors{y, rsqrt(mean(square(x), axis_range(axis, x.rank()), true) + epsilon)};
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

void write_running_statistics(Call &n, const Tensor &average, const Tensor &variance) {
  if (n.has("running_mean")) write_to(n.value("running_mean"), average);
  if (n.has("running_var")) write_to(n.value("running_var"), variance);
}

/// Stands for a result that PyTorch's CPU kernels leave empty.
Tensor empty_result(const Tensor &x) { return broadcast_to(scalar_like(x, 0), {0}); }

/// Gives the result, the batch's two statistics, and the next running mean and variance.
Tensors batch_normalized(Call &n, bool is_training) {
  n.ignore({"cudnn_enabled"});
  Tensor x = n.operand("input"), scale = per_channel(n, "weight", x, 1),
         bias = per_channel(n, "bias", x, 0);
  Tensor average = per_channel(n, "running_mean", x, 0),
         variance = per_channel(n, "running_var", x, 1);
  double epsilon = n.real("eps"), momentum = n.real("momentum");
  if (!is_training) {
    Tensor y = batch_norm(x, scale, bias, average, variance, 1, epsilon);
    Tensor nothing = n.needs(1) || n.needs(2) ? empty_result(x) : Tensor();
    return {y, nothing, nothing, average, variance};
  }
  Tensors next = batch_norm_training(x, scale, bias, average, variance, 1, epsilon, momentum);
  Tensors batch = norm_statistics(x, joined(Ints{0}, axis_range(2, x.rank())), false, epsilon);
  return {next[0], batch[0], batch[1], next[1], next[2]};
}

/// Writes the running statistics to its arguments. A fourth result is cuDNN's workspace.
Results batch_normalized_in_place(Call &n, bool is_training) {
  Tensors results = batch_normalized(n, is_training);
  if (is_training) write_running_statistics(n, results[3], results[4]);
  return joined(sublist(results, 0, 3), Tensors{n.needs(3) ? empty_result(results[0]) : Tensor()});
}

Results import_batch_norm(Call &n) { return batch_normalized_in_place(n, n.flag("training")); }

Results import_functional_update(Call &n) {
  Tensors results = batch_normalized(n, true);
  results.insert(results.begin() + 3, empty_result(results[0]));
  return results;
}

/// The running statistics follow the mean of those of the samples.
Results import_instance_norm(Call &n) {
  if (!n.flag("use_input_stats")) return batch_normalized(n, false)[0];
  n.ignore({"cudnn_enabled", "momentum"});
  Tensor x = n.operand("input"), scale = per_channel(n, "weight", x, 1);
  Tensor y = instance_norm(x, scale, per_channel(n, "bias", x, 0), n.real("eps"));
  if (!n.has("running_mean") && !n.has("running_var")) return y;
  auto followed = [&](const char *name, const Tensor &statistics) {
    Tensor running = per_channel(n, name, x, 0);
    return running + (mean(statistics, 0) - running) * n.real("momentum");
  };
  Tensor flat = flatten(x, 2), average = followed("running_mean", mean(flat, 2));
  write_running_statistics(n, average,
                           followed("running_var", var(flat, 2) * flat.dim(2) / (flat.dim(2) - 1)));
  return y;
}

} // namespace

std::vector<Rule> normalize_rules() {
  return {
      {"aten._batch_norm_no_update", import_batch_norm},
      {"aten._batch_norm_with_update",
       [](Call &n) -> Results { return batch_normalized_in_place(n, true); }},
      {"aten._batch_norm_with_update_functional", import_functional_update},
      {"aten._fused_rms_norm", import_rms_norm},
      {"aten._native_batch_norm_legit", import_batch_norm},
      {"aten._native_batch_norm_legit_functional",
       [](Call &n) -> Results { return batch_normalized(n, n.flag("training")); }},
      {"aten._native_batch_norm_legit_no_training", import_batch_norm},
      {"aten.batch_norm", import_batch_norm},
      {"aten.group_norm", import_group_norm},
      {"aten.instance_norm", import_instance_norm},
      {"aten.layer_norm", import_layer_norm},
      {"aten.native_batch_norm", import_batch_norm},
      {"aten.native_group_norm", import_group_norm},
      {"aten.native_layer_norm", import_layer_norm},
      {"aten.rms_norm", import_rms_norm},
  };
}

} // namespace sartor::torch
