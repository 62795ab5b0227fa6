#include "graph/rules.h"

namespace sartor {

std::vector<TensorType> ops::WhileLoop::infer() const {
  expect_types("the condition's arguments", condition.arguments(), initial);
  expect_types("the body's arguments", body.arguments(), initial);
  expect_types("the body's results", body.results(), initial);
  std::vector<TensorType> flag = types_of(condition.results());
  if (flag.size() != 1 || flag[0].dtype != DType::boolean || element_count(flag[0].shape) != 1)
    fail("the condition must give one bool, got ", flag);
  return types_of(initial);
}

std::vector<Tensor> build_while_loop(const LoopCondition &condition, const LoopBody &body,
                                     const std::vector<Tensor> &initial, const std::string &site) {
  if (initial.empty() || !initial[0])
    fail(site, " (while_loop): expected at least one carried tensor, got none");
  Graph graph = graph_of(initial[0]);
  auto test = [&](const std::vector<Tensor> &carried) { return std::vector{condition(carried)}; };
  std::vector regions{trace_block(graph, types_of(initial), test),
                      trace_block(graph, types_of(initial), body)};
  return call_builder(
      {ops::WhileLoop::def, {{initial.begin(), initial.end()}}, {}, regions, graph, site});
}

std::vector<Tensor> while_loop(const LoopCondition &condition, const LoopBody &body,
                               const std::vector<Tensor> &initial, std::source_location site) {
  return build_while_loop(condition, body, initial, describe_site(site));
}

} // namespace sartor
