// Runs one program from eight threads at once, through both APIs, for ThreadSanitizer to watch.
// Usage: sartor-stress FOLDER RUNS. The folder holds model.sartor, and x<n>.npy with the y<n>.npy
// that "main" must give. Its function "count" adds 1 to each element of the variable "counts".
#include "sartor/program.h"
#include "sartor/runtime.h"
#include "support/io/input_file.h"
#include "support/io/npy.h"
#include "support/message.h"

#include <atomic>
#include <cmath>
#include <iostream>
#include <thread>

namespace sartor {
namespace {

namespace fs = std::filesystem;

constexpr int threads = 8;
// Enough to leave workers beside the callers, which then pass from run to run.
constexpr int pool_threads = 12;

struct Case {
  Array x, y;

  void expect(std::span<const float> actual) const {
    std::span<float> wanted = y.values<float>();
    auto is_close = [](float a, float b) { return std::abs(a - b) <= 1e-4F; };
    if (!std::ranges::equal(actual, wanted, is_close)) fail("wrong result for ", x.shape());
  }
};

void check(sartor_status status) {
  if (status != SARTOR_OK) fail(sartor_last_error());
}

class Stress {
public:
  explicit Stress(const fs::path &folder)
      : program_(load_program(folder / "model.sartor", {pool_threads})) {
    sartor_load_options options{sizeof(options), 3, nullptr, nullptr, 0};
    check(sartor_load((folder / "model.sartor").c_str(), &options, &handle_));
    auto read = [&](char stem) {
      return parse_npy(InputFile(folder / message(stem, cases_.size(), ".npy")).read_all().view);
    };
    while (fs::exists(folder / message("x", cases_.size(), ".npy")))
      cases_.push_back({read('x'), read('y')});
  }
  Stress(const Stress &) = delete;
  Stress &operator=(const Stress &) = delete;
  ~Stress() { sartor_free(handle_); }

  void step(int64_t number) {
    const Case &chosen = cases_.at(number * 7919 / 13 % cases_.size());
    NamedArrays inputs{{program_.inputs()[0].name, chosen.x}};
    bool is_async = number % 5 == 0;
    chosen.expect((is_async ? program_.run_async(inputs).get() : program_.run(inputs))
                      .at("y")
                      .values<float>());
    if (number % 4 == 0) run_from_c(chosen, is_async);
    program_.run({}, "count");
    Array counts = program_.variables().at("counts");
    if (std::ranges::min(counts.values<int64_t>()) != std::ranges::max(counts.values<int64_t>()))
      fail("a variable was read while it was written");
  }

  int64_t count() const { return program_.variables().at("counts").values<int64_t>()[0]; }

private:
  void run_from_c(const Case &chosen, bool is_async) {
    sartor_input input{nullptr,
                       static_cast<int32_t>(chosen.x.dtype()),
                       static_cast<int32_t>(chosen.x.rank()),
                       chosen.x.shape().data(),
                       chosen.x.bytes(),
                       static_cast<size_t>(chosen.x.byte_size()),
                       SARTOR_CPU};
    std::vector<float> y(chosen.y.size());
    sartor_output output{};
    output.data = y.data();
    output.capacity = y.size() * sizeof(float);
    if (is_async) {
      check(sartor_run_async(handle_, nullptr, &input, 1, &output, 1, nullptr, nullptr));
      check(sartor_wait(handle_));
    } else {
      check(sartor_run(handle_, nullptr, &input, 1, &output, 1));
    }
    chosen.expect(y);
  }

  Program program_;
  sartor_program *handle_ = nullptr;
  std::vector<Case> cases_;
};

} // namespace
} // namespace sartor

int main(int argc, char **argv) { // NOLINT(bugprone-exception-escape): that fails the test.
  if (argc != 3) return 2;
  sartor::Stress stress(argv[1]);
  int64_t runs = std::stoll(argv[2]);
  std::atomic<int64_t> next = 0;
  {
    std::vector<std::jthread> callers(sartor::threads);
    for (std::jthread &caller : callers)
      caller = std::jthread([&] {
        for (int64_t number = 0; (number = next.fetch_add(1, std::memory_order_relaxed)) < runs;)
          stress.step(number);
      });
  }
  std::cout << stress.count() << '\n';
}
