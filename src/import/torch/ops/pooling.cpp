// Pools, with fixed and with adaptive windows.
#include "import/torch/rules.h"

namespace sartor::torch {
namespace {

struct PoolWindows {
  Ints kernel, strides;
  Shape pads;
};

/// The strides default to the kernel.
PoolWindows pool_windows(Call &n, int64_t spatial) {
  Ints kernel = n.per_axis("kernel_size", spatial, 1);
  Shape side = to_shape(n.per_axis("padding", spatial, 0));
  return {kernel, n.integers("stride").empty() ? kernel : n.per_axis("stride", spatial, 1),
          joined(side, side)};
}

template <int64_t Spatial>
Results import_max_pool(Call &n) {
  auto [kernel, strides, pads] = pool_windows(n, Spatial);
  Ints dilations = n.per_axis("dilation", Spatial, 1);
  bool ceil_mode = n.flag("ceil_mode");
  Tensor x = n.input();
  Tensors results{max_pool(x, kernel, {strides, pads, dilations, ceil_mode})};
  if (n.needs(1)) {
    Tensor indices = max_pool_with_indices(x, kernel, {strides, pads, dilations, ceil_mode})[1];
    results.push_back(remainder(indices, element_count(sublist(x.shape(), 2, x.rank()))));
  }
  return results;
}

template <int64_t Spatial>
Results import_avg_pool(Call &n) {
  auto [kernel, strides, pads] = pool_windows(n, Spatial);
  return average_pool(n.operand(), kernel,
                      {strides, pads, {}, n.flag("ceil_mode"), n.flag("count_include_pad", true)});
}

Results import_adaptive_avg_pool(Call &n) {
  Tensor x = n.operand();
  Shape sizes = n.sizes("output_size");
  if (sizes != Shape(sizes.size(), 1)) fail("output_size must be all ones, got ", sizes);
  return mean(x, axis_range(x.rank() - std::ssize(sizes), x.rank()), true);
}

} // namespace

std::vector<Rule> pooling_rules() {
  return {
      {"aten._adaptive_avg_pool2d", import_adaptive_avg_pool},
      {"aten.adaptive_avg_pool2d", import_adaptive_avg_pool},
      {"aten.avg_pool2d", import_avg_pool<2>},
      {"aten.max_pool2d", import_max_pool<2>},
      {"aten.max_pool2d_with_indices", import_max_pool<2>},
  };
}

} // namespace sartor::torch
