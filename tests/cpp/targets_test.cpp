#include "errors.h"

#include <sartor/sartor.h>

namespace sartor {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

Graph half_expressible() {
  Graph graph;
  graph.output("y", fmod(graph.input("x", {"n"}) * 2, 5));
  return graph;
}

TEST(Targets, CheckNamesTheNodeAndTheRule) {
  CheckReport report =
      check_graph(half_expressible(), {.dims = {{"n", 2}}, .target = {"ethos-u55"}});
  ASSERT_EQ(report.violations.size(), 4); // The two ports are floats as well.
  EXPECT_THAT(report.violations[0].node, HasSubstr("targets_test.cpp"));
  EXPECT_THAT(report.violations[1].str(),
              HasSubstr("MUL: float32 float32 needs the profile pro_fp"));
}

TEST(Targets, ADelegateRunsARegion) {
  Partition partition = partition_graph(half_expressible(), {.dims = {{"n", 2}}});
  ASSERT_EQ(partition.regions.size(), 1);
  register_delegate("own compiler", [](const RegionCall &call) {
    EXPECT_EQ(call.name, "region_0");
    return std::vector{
        compile(load(call.module)).run({{"input_0", call.inputs[0]}}).at("output_0")};
  });
  Program program = compile(partition.graph, {.delegate = "own compiler"});
  Array y = program.run({{"x", Array::from<float>({1, 4})}}).at("y");
  EXPECT_THAT(y.values<float>(), ElementsAre(2, 3));
}

} // namespace
} // namespace sartor
