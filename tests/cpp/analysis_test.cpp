#include "errors.h"

#include <sartor/sartor.h>

namespace sartor {
namespace {

TEST(Analysis, InspectCountsAndCompareFindsTheFirstNan) {
  Graph graph;
  graph.output("y", sqrt(matmul(graph.input("x", {"n", 2}), graph.input("w", {2, 1}))));
  CompileOptions pinned{.dims = {{"n", 3}},
                        .constants = {{"w", Array::from<float>({1, -1}, {2, 1})}}};

  Inspection inspection = inspect(graph, {.compile = pinned, .stage = "import"});
  EXPECT_EQ(inspection.parameters, 2);
  EXPECT_EQ(inspection.multiply_adds, 6);
  EXPECT_EQ(inspection.outputs.at(0).type.str(), "float32[3, 1]");
  EXPECT_THAT(inspection.ir, testing::HasSubstr("sqrt"));
  EXPECT_THAT([&] { inspect(graph, {.stage = "stich"}); }, fails_with("did you mean \"stitch\""));

  CompareReport report =
      compare(graph, {{"x", Array::from<float>({2, 1, 1, 2, 5, 1}, {3, 2})}}, {.compile = pinned});
  ASSERT_EQ(report.findings.size(), 1);
  EXPECT_EQ(report.findings[0].kind, "nan");
  EXPECT_THAT(report.findings[0].detail, testing::StartsWith("at [1, 0]"));
}

} // namespace
} // namespace sartor
