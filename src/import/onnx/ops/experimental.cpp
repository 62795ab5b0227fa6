// Ops that ONNX once had and dropped, and those that ONNX Runtime adds to the default domain.
#include "import/onnx/rules.h"

#include "support/dtype/element.h"

namespace sartor::onnx {
namespace {

Results affine_map(Node &n) {
  Tensor scaled = n.input(0) * n.real("alpha", 1);
  return scaled + n.real("beta", 0);
}

Results image_scaler(Node &n) {
  Tensor scaled = n.input(0) * n.real("scale", 1);
  if (!n.has("bias")) return scaled;
  Array bias = converted(Array::from(n.attribute<std::vector<double>>("bias")), scaled.dtype());
  return bias_add(scaled, bias, 1);
}

/// `border` is left, top, right and bottom. If `scale` gives a height and a width, only left and
/// top are used.
Results crop_border(Node &n) {
  Tensor x = n.input(0);
  if (x.rank() != 4) fail("the input must have rank 4, got ", x.type());
  auto border = n.attribute<Ints>("border");
  expect_length("border", border, 4);
  Shape after{0, 0, border[3], border[2]};
  if (Ints size = n.list("scale"); !size.empty()) {
    expect_length("scale", size, 2);
    after = {0, 0, x.dim(2) - border[1] - size[0], x.dim(3) - border[0] - size[1]};
  }
  return crop(x, {0, 0, border[1], border[0]}, after);
}

/// The statistics are over the whole batch.
Results first_mean_variance(Node &n) {
  Tensor x = n.input(0);
  Ints axes = joined(Ints{0}, axis_range(n.flag("across_channels") ? 1 : 2, x.rank()));
  if (n.flag("normalize_variance", true)) return mean_variance_normalize(x, axes, 0);
  return x - mean(x, axes, true);
}

Results softplus_with_parameters(Node &n) {
  return parametric_softplus(n.input(0), n.attribute<double>("alpha"), n.attribute<double>("beta"));
}

} // namespace

std::vector<Rule> experimental_rules() {
  return {
      {"Affine", 1, affine_map},
      {"Crop", 1, crop_border},
      {"DynamicSlice", 1, [](Node &n) { return find_rule("Slice", 10)->build(n); }},
      {"ImageScaler", 1, image_scaler},
      {"MeanVarianceNormalization", 1, first_mean_variance},
      {"MemcpyFromHost", 1, unary<identity>},
      {"MemcpyToHost", 1, unary<identity>},
      {"ParametricSoftplus", 1, softplus_with_parameters},
      {"Scale", 1, [](Node &n) -> Results { return n.input(0) * n.real("scale", 1); }},
      {"ScaledTanh", 1,
       [](Node &n) -> Results {
         return scaled_tanh(n.input(0), n.attribute<double>("alpha"), n.attribute<double>("beta"));
       }},
  };
}

} // namespace sartor::onnx
