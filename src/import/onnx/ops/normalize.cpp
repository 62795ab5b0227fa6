#include "import/onnx/rules.h"

#include "graph/spatial/geometry.h"

namespace sartor::onnx {
namespace {

/// A float type that holds all of the given ones.
DType widest_type(const std::vector<Tensor> &tensors) {
  DType common = tensors[0].dtype();
  for (const Tensor &tensor : tensors) {
    if (!is_float(tensor.dtype())) fail("expected floats, got ", tensor.type());
    if (tensor.dtype() != common && common != DType::float64)
      common = tensor.dtype() == DType::float64 ? DType::float64 : DType::float32;
  }
  return common;
}

/// Casts `x` only if it is present and has another type.
Tensor as(const Tensor &x, DType dtype) { return x && x.dtype() != dtype ? astype(x, dtype) : x; }

/// The result, and in training the running and then the batch's mean and variance.
std::vector<Tensor> normalized_batch(Node &n, std::vector<Tensor> given, bool is_training) {
  double epsilon = n.real("epsilon", 1e-5F);
  double momentum = n.real("momentum", 0.9F);
  Tensor x = given[0].rank() == 1 ? expand_dims(given[0], 1) : given[0];
  if (!is_training) return {batch_norm(x, given[1], given[2], given[3], given[4], 1, epsilon)};
  Ints axes = joined(Ints{0}, axis_range(2, x.rank()));
  Tensor centre = mean(x, axes);
  Tensor variance = var(x, axes);
  std::vector results{batch_norm(x, given[1], given[2], centre, variance, 1, epsilon)};
  for (const auto &[running, current] : {std::pair{given[3], centre}, {given[4], variance}}) {
    expect_shape("a running statistic", running, current.shape());
    Tensor kept = running * momentum;
    results.push_back(kept + current * (1 - momentum));
  }
  return joined(results, std::vector{centre, variance});
}

Results batch_normalization(Node &n, bool is_training, bool is_spatial) {
  std::vector<Tensor> inputs{n.input(0), n.input(1), n.input(2), n.input(3), n.input(4)};
  std::vector<Tensor> given;
  for (const Tensor &input : inputs) {
    Tensor wide = as(input, widest_type(inputs));
    // Each element of a sample then counts as a channel.
    given.push_back(is_spatial ? wide : flatten_from(wide, given.empty() ? 1 : 0));
  }
  std::vector<Tensor> results = normalized_batch(n, given, is_training);
  for (size_t i = 0; i < results.size(); ++i) {
    const Tensor &like = inputs[i == 0 ? 0 : 3];
    if (results[i].rank() != like.rank()) results[i] = reshape(results[i], like.shape());
    results[i] = as(results[i], like.dtype());
  }
  return results;
}

Results batch_normalization_by_outputs(Node &n) {
  return batch_normalization(n, n.output_count() > 1, n.flag("spatial", true));
}

Results batch_normalization_by_mode(Node &n) {
  std::vector<Tensor> results = batch_normalization(n, n.flag("training_mode"), true).tensors;
  return sublist(results, 0, std::min<int64_t>(std::ssize(results), 3));
}

DType stash_type(Node &n) {
  DType stash = element_type(n.integer("stash_type", 1));
  if (!is_float(stash)) fail("stash_type must be a float type, got ", stash);
  return stash;
}

/// Statistics are computed in float32 or wider anyway, so only a float64 stash changes the type.
DType working_type(Node &n, const std::vector<Tensor> &operands) {
  DType common = widest_type(operands);
  return stash_type(n) == DType::float64 ? DType::float64 : common;
}

Results layer_normalization(Node &n) {
  DType dtype = working_type(n, {n.input(0), n.input(1)});
  Tensor x = as(n.input(0), dtype);
  Tensor scale = as(n.input(1), dtype);
  int64_t axis = normalize_axis(n.integer("axis", -1), x.rank());
  double epsilon = n.real("epsilon", 1e-5F);
  Tensor y =
      as(layer_norm(x, scale, as(n.optional_input(2), dtype), axis, epsilon), n.input(0).dtype());
  if (n.output_count() == 1) return y;
  Ints axes = axis_range(axis, x.rank());
  Tensor wide = dtype == DType::float64 ? x : as(x, DType::float32);
  Tensor centre = mean(wide, axes, true);
  Tensor inverse_deviation = 1 / sqrt(mean(square(wide - centre), axes, true) + epsilon);
  return std::vector{y, as(centre, stash_type(n)), as(inverse_deviation, stash_type(n))};
}

Results group_normalization(Node &n, const Tensor &scale, const Tensor &bias) {
  DType dtype = working_type(n, {n.input(0), scale, bias});
  std::array wide{as(n.input(0), dtype), as(scale, dtype), as(bias, dtype)};
  return as(group_norm(wide[0], wide[1], wide[2], n.attribute<int64_t>("num_groups"),
                       n.real("epsilon", 1e-5F)),
            n.input(0).dtype());
}

/// The first version scales and shifts whole groups.
Results group_normalization_by_groups(Node &n) {
  auto groups = n.attribute<int64_t>("num_groups");
  if (groups < 1) fail("num_groups must be 1 or more, got ", groups);
  Dim depth = n.input(0).dim(1) / groups;
  auto for_each_channel = [&](const Tensor &values) {
    expect_shape("the scale and the bias", values, {groups});
    return reshape(broadcast_to(reshape(values, {groups, 1}), {groups, depth}), {depth * groups});
  };
  Tensor scale = for_each_channel(n.input(1));
  return group_normalization(n, scale, for_each_channel(n.input(2)));
}

Results rms_normalization(Node &n) {
  DType dtype = working_type(n, {n.input(0), n.input(1)});
  Tensor x = as(n.input(0), dtype);
  return as(rms_norm(x, as(n.input(1), dtype), n.integer("axis", -1), n.real("epsilon", 1e-5F)),
            n.input(1).dtype());
}

Results local_response(Node &n) {
  return local_response_norm(n.input(0), n.attribute<int64_t>("size"), n.real("alpha", 1e-4F),
                             n.real("beta", 0.75), n.real("bias", 1));
}

Results mean_variance(Node &n) {
  Ints axes = n.has("axes") ? n.list("axes") : Ints{0, 2, 3};
  return mean_variance_normalize(n.input(0), axes.empty() ? Axes() : Axes(axes),
                                 n.real("epsilon", 1e-9F));
}

} // namespace

std::vector<Rule> normalize_rules() {
  return {
      {"BatchNormalization", 7, batch_normalization_by_outputs},
      {"BatchNormalization", 14, batch_normalization_by_mode},
      {"GroupNormalization", 18, group_normalization_by_groups},
      {"GroupNormalization", 21,
       [](Node &n) { return group_normalization(n, n.input(1), n.input(2)); }},
      {"InstanceNormalization", 6,
       [](Node &n) -> Results {
         return instance_norm(n.input(0), n.input(1), n.input(2), n.real("epsilon", 1e-5F));
       }},
      {"LRN", 1, local_response},
      // ONNX Runtime's optimiser writes it at any opset.
      {"LayerNormalization", 1, layer_normalization},
      {"LpNormalization", 1,
       [](Node &n) -> Results {
         return lp_normalize(n.input(0), n.integer("axis", -1), n.integer("p", 2));
       }},
      {"MeanVarianceNormalization", 9, mean_variance},
      {"RMSNormalization", 23, rms_normalization},
  };
}

} // namespace sartor::onnx
