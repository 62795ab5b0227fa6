#include "errors.h"

#include <cfenv>
#include <sartor/sartor.h>

namespace sartor {
namespace {

using testing::ElementsAre;

template <typename T>
std::vector<T> elements(const Array &array) {
  return {array.values<T>().begin(), array.values<T>().end()};
}

TEST(Api, BuildsAndRunsAtAnyShape) {
  Graph graph;
  Tensor x = graph.input("x", {"rows", 4});
  std::vector<Tensor> halves = split(x, 2, 1);
  graph.output("total", sum(halves[0] * 2 + halves[1], -1));
  Program program = compile(graph);
  EXPECT_EQ(program.outputs()[0].type.str(), "float32[rows]");
  EXPECT_THAT(
      elements<float>(program.run({{"x", Array::from<float>({1, 2, 3, 4}, {1, 4})}}).at("total")),
      ElementsAre(13));
  EXPECT_EQ(program.run({{"x", Array::zeros(DType::float32, {0, 4})}}).at("total").size(), 0);
}

template <typename Arrays>
concept CanFind = requires(Arrays &&arrays) { std::forward<Arrays>(arrays).find("y"); };
static_assert(CanFind<NamedArrays &> && !CanFind<NamedArrays>);
static_assert(!std::is_convertible_v<decltype(Array().values<float>()), std::span<float>>);

TEST(Api, ElementsOfATemporaryOutliveIt) {
  auto elements = std::make_shared<std::array<float, 2>>(std::array{1.F, 2.F});
  auto run = [&] {
    return NamedArrays{{"y", Array::view(DType::float32, {2}, elements->data(), elements)}};
  };
  float total = 0;
  for (float value : run().at("y").values<float>()) {
    EXPECT_EQ(elements.use_count(), 2);
    total += value;
  }
  EXPECT_EQ(total, 3);
  EXPECT_EQ(elements.use_count(), 1);
  static_assert(!std::is_reference_v<decltype(run().at("y").shape())>);
  static_assert(!std::is_reference_v<decltype(std::declval<Program>().inputs())>);
}

TEST(Api, TakesOptionsAsAStruct) {
  Graph graph;
  Tensor x = graph.input("x", {1, 1, "width"});
  Tensor y = conv(x, Array::from<float>({1, 10}, {1, 1, 2}), {}, {.strides = {2}, .pads = {1, 0}});
  EXPECT_EQ(y.dim(-1), (Dim("width") + 1) / 2);
  graph.output("y", y);
  NamedArrays outputs = compile(graph).run({{"x", Array::from<float>({1, 2, 3}, {1, 1, 3})}});
  EXPECT_THAT(elements<float>(outputs.at("y")), ElementsAre(10, 32));
}

TEST(Api, PadsAllAxesAlikeOrEachByItself) {
  Graph graph;
  Tensor x = graph.input("x", {1, "n"});
  EXPECT_EQ(pad(x, {{1, 2}}).type().str(), "float32[4, n + 3]");
  graph.output("y", pad(x, {{0, 0}, {1, "n"}}, "constant", 9));
  NamedArrays outputs = compile(graph).run({{"x", Array::from<float>({1, 2}, {1, 2})}});
  EXPECT_THAT(elements<float>(outputs.at("y")), ElementsAre(9, 1, 2, 9, 9));
}

TEST(Api, LoopsUntilItsConditionFails) {
  Graph graph;
  Tensor limit = graph.input("limit", {}, DType::int64);
  Tensor one = graph.constant(Array::scalar<int64_t>(1));
  auto fibonacci = while_loop([&](auto &v) { return less(v[1], limit); },
                              [](auto &v) { return std::vector{v[1], v[0] + v[1]}; }, {one, one});
  graph.output("next", fibonacci[1]);
  NamedArrays outputs = compile(graph).run({{"limit", Array::scalar<int64_t>(100)}});
  EXPECT_THAT(elements<int64_t>(outputs.at("next")), ElementsAre(144));
}

TEST(Api, NamesTheCallersLine) {
  Graph graph;
  Tensor x = graph.input("x", {2, 3});
  std::string line = std::to_string(__LINE__ + 1);
  auto build = [&] { return x + transpose(x); };
  EXPECT_THAT(build, fails_with("api_test.cpp:" + line + " (add): "));
  EXPECT_THAT(build, fails_with("got 3 and 2"));
}

TEST(Api, RefusesEmptyHandlesAndWrongArrays) {
  EXPECT_THAT([] { return Tensor().shape(); }, fails_with("empty handle"));
  EXPECT_THAT([] { return relu(Tensor()); }, fails_with("expected a tensor"));
  EXPECT_THAT([] { Graph().output("y", Tensor()); }, fails_with("empty handle"));
  EXPECT_THAT([] { Array::from<float>({1, 2}, {3}); }, fails_with("needs 3 elements, got 2"));
  EXPECT_THAT([] { Array::scalar(1.0).values<float>(); }, fails_with("of float32, got float64"));
  EXPECT_THAT([] { Array::empty(DType::int8, {INT64_MAX / 2}); }, fails_with("cannot allocate"));
}

TEST(Api, RunsInItsOwnRoundingModeAndRestoresTheCallers) {
  Graph graph;
  graph.output("y", graph.input("x", {}) + 1e-9);
  Program program = compile(graph);
  std::fesetround(FE_UPWARD);
  NamedArrays outputs = program.run({{"x", Array::scalar(1.0F)}});
  volatile float tiny = 1e-9F;
  volatile float callers_sum = 1.0F + tiny;
  std::fesetround(FE_TONEAREST);
  EXPECT_THAT(elements<float>(outputs.at("y")), ElementsAre(1));
  EXPECT_GT(callers_sum, 1);
}

} // namespace
} // namespace sartor
