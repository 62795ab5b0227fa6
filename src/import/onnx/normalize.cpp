#include "import/onnx/rules.h"

namespace sartor::onnx {
namespace {

Results batch_normalization(Node &n) {
  n.ignore("momentum"); // Only training uses it.
  if (n.flag("training_mode")) fail("training_mode must be 0, got 1");
  if (!n.flag("spatial", true)) fail("spatial must be 1, got 0");
  return batch_norm(n.input(0), n.input(1), n.input(2), n.input(3), n.input(4), 1,
                    n.real("epsilon", 1e-5F));
}

/// Statistics are worked out in float32 or wider, which is what the default asks for.
void expect_default_stash(Node &n) {
  if (int64_t stash = n.integer("stash_type", 1); stash != 1)
    fail("stash_type must be 1, got ", stash);
}

Results layer_normalization(Node &n) {
  expect_default_stash(n);
  Tensor x = n.input(0);
  int64_t axis = normalize_axis(n.integer("axis", -1), x.rank());
  double epsilon = n.real("epsilon", 1e-5F);
  Tensor y = layer_norm(x, n.input(1), n.optional_input(2), axis, epsilon);
  if (n.output_count() == 1) return y;
  Ints axes = axis_range(axis, x.rank());
  Tensor centre = mean(x, axes, true);
  Tensor inverse_deviation = 1 / sqrt(mean(square(x - centre), axes, true) + epsilon);
  return std::vector{y, astype(centre, DType::float32), astype(inverse_deviation, DType::float32)};
}

Results group_normalization(Node &n) {
  expect_default_stash(n);
  return group_norm(n.input(0), n.input(1), n.input(2), n.attribute<int64_t>("num_groups"),
                    n.real("epsilon", 1e-5F));
}

Results rms_normalization(Node &n) {
  expect_default_stash(n);
  return rms_norm(n.input(0), n.input(1), n.integer("axis", -1), n.real("epsilon", 1e-5F));
}

} // namespace

std::vector<Rule> normalize_rules() {
  return {
      {"BatchNormalization", 7, batch_normalization},
      {"GroupNormalization", 21, group_normalization},
      {"InstanceNormalization", 6,
       [](Node &n) -> Results {
         return instance_norm(n.input(0), n.input(1), n.input(2), n.real("epsilon", 1e-5F));
       }},
      {"LayerNormalization", 17, layer_normalization},
      {"RMSNormalization", 23, rms_normalization},
  };
}

} // namespace sartor::onnx
