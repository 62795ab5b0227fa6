#include "npu/partition/public_ops.h"

#include "graph/element_types.h"
#include "graph/rewrite.h"
#include "graph/spatial/geometry.h"
#include "npu/lower/expansions.h"

namespace sartor {
namespace {

Tensor extracted(const ops::SliceView &op) {
  Shape starts = op.starts, ends;
  Ints steps, flipped;
  for (int64_t i = 0; i < op.x.rank(); ++i) {
    steps.push_back(std::abs(op.steps[i]));
    Dim span = Dim::max((op.sizes[i] - 1) * steps[i] + 1, 0);
    if (op.steps[i] < 0) starts[i] = starts[i] + 1 - span, flipped.push_back(i);
    ends.push_back(starts[i] + span);
  }
  Tensor y = slice(op.x, starts, ends, {}, steps);
  return flipped.empty() ? y : flip(y, flipped);
}

Tensor convolved(const Tensor &x, const Tensor &weights, int64_t groups, const WindowGeometry &g) {
  return conv(x, weights, {},
              {g.strides, joined(g.before, g.after), g.dilations, groups, "explicit", "NHWC"});
}

Tensor pooled(const ops::Pool &op) {
  auto g = WindowGeometry::of(op, op.kernel);
  if (op.kind == ReduceKind::max)
    return max_pool(op.x, op.kernel,
                    {g.strides, joined(g.before, g.after), g.dilations, false, "explicit", "NHWC"});
  if (!is_float(op.x.dtype())) return tosa::expand_pool(op);
  return average_pool(
             op.x, op.kernel,
             {g.strides, joined(g.before, g.after), g.dilations, false, true, "explicit", "NHWC"}) *
         g.taps();
}

Tensor reduced(const ops::Reduce &op) {
  using Reduction = Tensor (*)(const Operand &, const Axes &, bool);
  static const std::map<ReduceKind, Reduction> kinds = {{ReduceKind::sum, sum},
                                                        {ReduceKind::prod, prod},
                                                        {ReduceKind::max, max},
                                                        {ReduceKind::min, min}};
  return kinds.at(op.kind)(op.x, op.axes, true);
}

Tensor accumulated(const ops::PrefixScan &op) {
  using Running = Tensor (*)(const Operand &, const Axes &, bool, bool);
  static const std::map<ReduceKind, Running> kinds = {{ReduceKind::sum, cumsum},
                                                      {ReduceKind::prod, cumprod},
                                                      {ReduceKind::max, cummax},
                                                      {ReduceKind::min, cummin},
                                                      {ReduceKind::logsumexp, logcumsumexp}};
  return kinds.at(op.kind)(op.x, op.axis, op.exclusive, op.reverse);
}

Tensor deposited(const ops::ScatterUpdate &op) {
  Tensor indices = broadcast_to(op.indices, op.updates.shape());
  return scatter_along_axis(op.x, indices, op.updates, op.axis,
                            op.kind == ReduceKind::sum    ? "add"
                            : op.kind == ReduceKind::prod ? "multiply"
                                                          : to_text(op.kind));
}

Replacement public_form(const Node &node) {
  using namespace ops;
  if (!node.def().traits.internal) return {};
  if (node.def().traits.composite) return decomposition_of(node);
  std::vector<Tensor> x = node.operands();
  if (node.is<BatchMatmul>()) return matmul(x[0], x[1]);
  if (node.is<RealPower>()) return power(x[0], x[1]);
  if (node.is<SumOverRanks>()) return all_reduce(x[0]);
  if (node.is<FactorMatrices>()) return lu_factor(x[0]);
  if (node.is<SolveFactored>()) return lu_solve(x[0], x[1], x[2]);
  if (auto op = node.as<SliceView>()) return extracted(*op);
  if (auto op = node.as<PadConstant>()) return pad_ends(op->x, op->value, op->before, op->after);
  if (auto op = node.as<Reduce>()) return reduced(*op);
  if (auto op = node.as<PrefixScan>()) return accumulated(*op);
  if (auto op = node.as<ScatterUpdate>()) return deposited(*op);
  if (auto op = node.as<SlidingWindows>()) return tosa::expand_windows(*op);
  if (auto op = node.as<FourierRows>())
    return dft(op->x, op->x.dim(-2), -2, op->inverse, false, op->inverse ? "forward" : "backward");
  if (auto op = node.as<Pool>()) return tosa::cut_to(pooled(*op), node.result().shape());
  if (auto op = node.as<Convolve>())
    return tosa::cut_to(
        convolved(op->x, op->weights, op->groups, WindowGeometry::of(*op, kernel_of(op->weights))),
        node.result().shape());
  return {};
}

} // namespace

void use_public_ops(const Graph &graph) { rewrite(graph, public_form); }

} // namespace sartor
