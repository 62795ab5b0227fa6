#include "errors.h"

#include <fstream>
#include <sartor/runtime.h>
#include <sartor/sartor.h>
#include <unistd.h>

namespace sartor {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

/// Doubles x, lists its non-zero places, and adds its sum to a variable.
Graph example_graph() {
  Graph graph;
  Tensor x = graph.input("x", {"n"});
  Tensor total = graph.state_variable("total", Array::scalar(0.F));
  graph.assign(total, total + sum(x));
  graph.output("doubled", x * graph.default_input("factor", Array::scalar(2.F)));
  graph.output("places", nonzero(x)[0]);
  Graph lists = graph.function("lists");
  Tensor rows = lists.typed_input("rows", {DType::float32, {varying_size}, Container::list});
  lists.output("longer", list_push(rows, graph.constant(Array::from<float>({7}))));
  graph.function("plain").output("negated", -x);
  return graph;
}

sartor_output room_in(auto &values, const char *name = nullptr) {
  sartor_output output{};
  output.name = name;
  output.data = values.data();
  output.capacity = values.size() * sizeof(values[0]);
  return output;
}

class CApi : public testing::Test {
protected:
  void SetUp() override {
    compile(example_graph()).save(path);
    ASSERT_EQ(sartor_load(path.c_str(), nullptr, &program), SARTOR_OK) << sartor_last_error();
  }
  void TearDown() override {
    EXPECT_EQ(sartor_free(program), SARTOR_OK);
    std::filesystem::remove(path);
  }

  float total() const {
    std::array<float, 1> value{};
    sartor_output entry = room_in(value, "total");
    EXPECT_EQ(sartor_get_variable(program, &entry), SARTOR_OK);
    return value[0];
  }

  std::string error_with(const sartor_input &given) {
    EXPECT_EQ(sartor_run(program, nullptr, &given, 1, outputs.data(), 2), SARTOR_FAILED);
    return sartor_last_error();
  }

  std::string path = testing::TempDir() + "c-api-" + std::to_string(getpid()) + ".sartor";
  sartor_program *program = nullptr;
  std::array<float, 3> x{1, 0, 3}, doubled{};
  std::array<int64_t, 2> places{};
  int64_t length = 3;
  sartor_input input{"x", SARTOR_FLOAT32, 1, &length, x.data(), sizeof(x), SARTOR_CPU};
  std::array<sartor_output, 2> outputs{room_in(doubled), room_in(places, "places")};
};

TEST_F(CApi, RunsIntoTheCallersBuffers) {
  ASSERT_EQ(sartor_run(program, nullptr, &input, 1, outputs.data(), 2), SARTOR_OK);
  EXPECT_THAT(doubled, ElementsAre(2, 0, 6));
  EXPECT_THAT(places, ElementsAre(0, 2));
  EXPECT_EQ(outputs[1].dtype, SARTOR_INT64);
  EXPECT_EQ(outputs[1].shape[0], 2);
  ASSERT_EQ(sartor_run(program, nullptr, &input, 1, nullptr, 0), SARTOR_OK);
  EXPECT_EQ(total(), 8);
}

TEST_F(CApi, DescribesItsPorts) {
  EXPECT_STREQ(sartor_function_name(program, 1), "lists");
  EXPECT_EQ(sartor_function_name(program, 3), nullptr);
  size_t count = 0;
  ASSERT_EQ(sartor_port_count(program, nullptr, SARTOR_DEFAULT_INPUTS, &count), SARTOR_OK);
  EXPECT_EQ(count, 1);
  sartor_port port{};
  EXPECT_EQ(sartor_get_port(program, nullptr, SARTOR_INPUTS, 0, &port), SARTOR_FAILED);
  port.size = sizeof(port);
  ASSERT_EQ(sartor_get_port(program, "lists", SARTOR_INPUTS, 0, &port), SARTOR_OK);
  EXPECT_STREQ(port.type, "list<float32[-1]>");
  EXPECT_EQ(port.container, SARTOR_LIST);
  EXPECT_EQ(port.shape[0], SARTOR_UNKNOWN);
  EXPECT_EQ(sartor_get_port(program, nullptr, SARTOR_VARIABLES, 1, &port), SARTOR_FAILED);
}

TEST_F(CApi, GivesShapesBeforeARun) {
  input.data = nullptr;
  length = 1000;
  ASSERT_EQ(sartor_output_shapes(program, nullptr, &input, 1, outputs.data(), 2), SARTOR_OK);
  EXPECT_EQ(outputs[0].shape[0], 1000);
  EXPECT_EQ(outputs[0].bytes, 4000);
  EXPECT_EQ(outputs[1].rank, 1);
  EXPECT_EQ(outputs[1].shape[0], SARTOR_UNKNOWN);
  EXPECT_EQ(outputs[1].bytes, SARTOR_UNKNOWN);
  EXPECT_EQ(total(), 0);
}

TEST_F(CApi, ReportsEveryBufferThatIsTooSmallAndChangesNoVariable) {
  outputs[0].capacity = outputs[1].capacity = 8;
  ASSERT_EQ(sartor_run(program, nullptr, &input, 1, outputs.data(), 2), SARTOR_BUFFER_TOO_SMALL);
  EXPECT_THAT(sartor_last_error(), HasSubstr("room for 12 bytes of float32[3], got 8"));
  EXPECT_EQ(outputs[0].bytes, 12);
  EXPECT_EQ(outputs[1].bytes, 16);
  EXPECT_THAT(places, ElementsAre(0, 0));
  EXPECT_EQ(total(), 0);
}

TEST_F(CApi, TakesAndGivesLists) {
  sartor_run_options options{sizeof(options), "lists"};
  input.name = "rows";
  std::array inputs{input, input};
  std::array<float, 3> second{};
  std::array<float, 1> third{};
  std::array entries{room_in(doubled, "longer"), room_in(second, "longer"),
                     room_in(third, "longer")};
  ASSERT_EQ(sartor_run(program, &options, inputs.data(), 2, entries.data(), 2),
            SARTOR_BUFFER_TOO_SMALL);
  EXPECT_EQ(entries[0].count, 3);
  ASSERT_EQ(sartor_run(program, &options, inputs.data(), 2, entries.data(), 3), SARTOR_OK);
  EXPECT_EQ(second, x);
  EXPECT_THAT(third, ElementsAre(7));
  input.rank = SARTOR_UNKNOWN;
  ASSERT_EQ(sartor_run(program, &options, &input, 1, entries.data(), 3), SARTOR_OK);
  EXPECT_EQ(entries[0].count, 1);
  EXPECT_EQ(entries[1].rank, SARTOR_UNKNOWN);
}

TEST_F(CApi, RefusesBadEntries) {
  auto changed = [&](auto member, auto value) {
    sartor_input given = input;
    given.*member = value;
    return error_with(given);
  };
  EXPECT_THAT(changed(&sartor_input::name, "z"), HasSubstr("unknown input \"z\""));
  EXPECT_THAT(changed(&sartor_input::dtype, 257), HasSubstr("got the number 257"));
  EXPECT_THAT(changed(&sartor_input::dtype, SARTOR_INT32), HasSubstr("float32[n], got int32[3]"));
  EXPECT_THAT(changed(&sartor_input::rank, 33), HasSubstr("from 0 to 32, got 33"));
  EXPECT_THAT(changed(&sartor_input::shape, nullptr), HasSubstr("1 sizes, got null"));
  EXPECT_THAT(changed(&sartor_input::bytes, 11), HasSubstr("12 bytes for float32[3], got 11"));
  EXPECT_THAT(changed(&sartor_input::data, nullptr), HasSubstr("got 0"));
  EXPECT_THAT(changed(&sartor_input::data, doubled.data()), HasSubstr("overlaps an input"));
  EXPECT_THAT(changed(&sartor_input::device, 1), HasSubstr("SARTOR_CPU, got 1"));
  length = INT64_MAX;
  EXPECT_THAT(error_with(input), HasSubstr("exceeds 64 bits"));
  length = 3;
  outputs[1].data = &doubled[2];
  outputs[1].capacity = sizeof(float);
  EXPECT_THAT(error_with(input), HasSubstr("overlaps another output"));
  outputs[1] = room_in(places, "doubled");
  EXPECT_THAT(error_with(input), HasSubstr("each output once"));
  outputs[1].name = "other";
  EXPECT_THAT(error_with(input), HasSubstr("unknown output \"other\""));
  EXPECT_EQ(sartor_run(nullptr, nullptr, &input, 1, nullptr, 0), SARTOR_FAILED);
  EXPECT_EQ(sartor_run(program, nullptr, nullptr, 1, nullptr, 0), SARTOR_FAILED);
}

TEST_F(CApi, TakesALaterReleasesOptionsUnlessTheyAreSet) {
  struct {
    sartor_run_options known;
    int64_t later;
  } options{{sizeof(options), "plain"}, 0};
  ASSERT_EQ(sartor_run(program, &options.known, &input, 1, outputs.data(), 1), SARTOR_OK);
  EXPECT_THAT(doubled, ElementsAre(-1, 0, -3));
  options.later = 1;
  EXPECT_EQ(sartor_run(program, &options.known, &input, 1, outputs.data(), 1), SARTOR_FAILED);
  options.known.size = 0;
  EXPECT_EQ(sartor_run(program, &options.known, &input, 1, outputs.data(), 1), SARTOR_FAILED);
}

TEST_F(CApi, ResetsState) {
  ASSERT_EQ(sartor_run(program, nullptr, &input, 1, nullptr, 0), SARTOR_OK);
  EXPECT_EQ(total(), 4);
  ASSERT_EQ(sartor_reset_state(program), SARTOR_OK);
  EXPECT_EQ(total(), 0);
  EXPECT_EQ(sartor_reset_state(nullptr), SARTOR_FAILED);
}

TEST_F(CApi, ClonesHaveVariablesOfTheirOwn) {
  float value = 5;
  sartor_input entry{"total", SARTOR_FLOAT32, 0, nullptr, &value, sizeof(value), SARTOR_CPU};
  ASSERT_EQ(sartor_set_variable(program, &entry), SARTOR_OK);
  sartor_program *clone = nullptr;
  ASSERT_EQ(sartor_clone(program, &clone), SARTOR_OK);
  for (int i = 0; i < 3; ++i)
    ASSERT_EQ(sartor_run(program, nullptr, &input, 1, nullptr, 0), SARTOR_OK);
  EXPECT_EQ(total(), 17);
  sartor_free(std::exchange(program, clone));
  EXPECT_EQ(total(), 5);
}

TEST_F(CApi, LoadsBytesAndNamesAFileThatItRefuses) {
  std::ifstream file(path, std::ios::binary);
  std::string bytes(std::istreambuf_iterator<char>(file), {});
  sartor_program *other = nullptr;
  ASSERT_EQ(sartor_load_bytes(bytes.data(), bytes.size(), nullptr, &other), SARTOR_OK);
  EXPECT_STREQ(sartor_cpu(other), sartor_cpu(program));
  sartor_free(other);
  EXPECT_EQ(sartor_load_bytes(bytes.data(), bytes.size() - 1, nullptr, &other), SARTOR_FAILED);
  EXPECT_EQ(other, nullptr);
  EXPECT_EQ(sartor_load("absent.sartor", nullptr, &other), SARTOR_FAILED);
  EXPECT_THAT(sartor_last_error(), HasSubstr("absent.sartor: expected a readable file"));
}

TEST_F(CApi, MapsAFileOnlyWhenAsked) {
  auto maps_with = [&](size_t size, int64_t map_file) {
    sartor_load_options options{size, 1, nullptr, nullptr, map_file};
    sartor_program *other = nullptr;
    EXPECT_EQ(sartor_load(path.c_str(), &options, &other), SARTOR_OK) << sartor_last_error();
    std::ifstream file("/proc/self/maps");
    std::string maps(std::istreambuf_iterator<char>(file), {});
    sartor_free(other);
    return maps.find(std::filesystem::path(path).filename()) != std::string::npos;
  };
  EXPECT_FALSE(maps_with(sizeof(sartor_load_options), 0));
  EXPECT_TRUE(maps_with(sizeof(sartor_load_options), 1));
  // A caller that was built before the field existed has other data there.
  EXPECT_FALSE(maps_with(offsetof(sartor_load_options, map_file), 1));
}

TEST_F(CApi, AsynchronousRunsFinishInOrder) {
  struct Call {
    sartor_program *program;
    std::vector<std::string> *log;
    int number;
  };
  auto note = [](void *context, sartor_status status, const char *text) {
    auto [own, log, number] = *static_cast<Call *>(context);
    EXPECT_EQ(sartor_wait(own), SARTOR_FAILED);
    EXPECT_EQ(sartor_free(own), SARTOR_FAILED);
    log->push_back(std::to_string(number) + (status == SARTOR_OK ? "" : std::string(text, 0, 5)));
  };
  std::vector<std::string> log, expected;
  std::vector<Call> calls(100);
  for (int i = 0; i < 100; ++i) {
    calls[i] = {program, &log, i};
    expected.push_back(std::to_string(i) + (i == 50 ? "input" : ""));
    ASSERT_EQ(sartor_run_async(program, nullptr, &input, i == 50 ? 0 : 1, outputs.data(), 2, note,
                               &calls[i]),
              SARTOR_OK);
  }
  ASSERT_EQ(sartor_wait(program), SARTOR_OK);
  EXPECT_EQ(log, expected);
  EXPECT_EQ(total(), 99 * 4);
}

TEST(Futures, FinishInOrderOnCopiesOfTheInputsAndOutliveTheProgram) {
  Graph graph;
  Tensor digits = graph.variable("digits", Array::scalar<int64_t>(0));
  graph.assign(digits, digits * 10 + graph.input("x", {}, DType::int64));
  graph.output("y", digits);
  std::vector<std::future<NamedArrays>> futures;
  {
    Program program = compile(graph);
    Array x = Array::scalar<int64_t>(0);
    for (int64_t &digit = x.values<int64_t>()[0]; ++digit < 10;)
      futures.push_back(program.run_async({{"x", x}}));
    futures.push_back(program.run_async({}));
  }
  EXPECT_EQ(futures[8].get().at("y").values<int64_t>()[0], 123456789);
  EXPECT_THAT([&] { futures[9].get(); }, fails_with("input \"x\": expected int64[], got nothing"));
}

} // namespace
} // namespace sartor
