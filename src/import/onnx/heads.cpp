#include "import/onnx/heads.h"

namespace sartor::onnx {

void expect_rank(std::string_view name, const Tensor &x, int64_t rank) {
  if (x.rank() != rank) fail(name, " must have rank ", rank, ", got ", x.type());
}

int64_t head_count(Node &n, std::string_view name) {
  auto heads = n.attribute<int64_t>(name);
  if (heads < 1) fail(name, " must be 1 or more, got ", heads);
  return heads;
}

Tensor unpacked(const Tensor &x, int64_t heads) {
  expect_rank("a tensor of packed heads", x, 3);
  add_check(graph_of(x), {Relation::equal, x.dim(2), x.dim(2) / heads * heads,
                          message("the last axis ({}) must be a multiple of the heads (", heads,
                                  "), such as {}")});
  return reshape(x, {x.dim(0), x.dim(1), heads, x.dim(2) / heads});
}

} // namespace sartor::onnx
