// Times the runs of a package through the C++ or the C interface, for interfaces.py.
//
//   bench_calls c++|c PACKAGE INPUTS.npz OUTPUTS.npz THREADS
//
// It writes the outputs of one run. Then each line of stdin gives the seconds of a round, and it
// answers with the median seconds of a run.
#include "sartor/array_files.h"
#include "sartor/program.h"
#include "sartor/runtime.h"

#include <chrono>
#include <functional>
#include <iostream>

namespace {

void serve_rounds(const std::function<void()> &run) {
  using Clock = std::chrono::steady_clock;
  for (double seconds = 0; std::cin >> seconds;) {
    std::vector<double> times;
    double total = 0;
    while (total < seconds) {
      Clock::time_point start = Clock::now();
      run();
      total += times.emplace_back(std::chrono::duration<double>(Clock::now() - start).count());
    }
    std::ranges::sort(times);
    std::cout << times[times.size() / 2] << '\n' << std::flush;
  }
}

void expect_ok(sartor_status status) {
  if (status != SARTOR_OK) throw std::runtime_error(sartor_last_error());
}

/// `outputs` have the right shapes, and take the results.
std::function<void()> c_caller(const char *package, int threads, const sartor::NamedArrays &inputs,
                               const sartor::NamedArrays &outputs) {
  sartor_load_options options{};
  options.size = sizeof(options);
  options.threads = threads;
  sartor_program *loaded = nullptr;
  expect_ok(sartor_load(package, &options, &loaded));
  std::shared_ptr<sartor_program> program(loaded, sartor_free);
  std::vector<sartor_input> given;
  for (const auto &[name, array] : inputs)
    given.push_back({name.c_str(), static_cast<int32_t>(array.dtype()),
                     static_cast<int32_t>(array.rank()), array.shape().data(), array.bytes(),
                     static_cast<size_t>(array.byte_size()), SARTOR_CPU});
  std::vector<sartor_output> room;
  for (const auto &[name, array] : outputs) {
    std::fill_n(array.bytes(), array.byte_size(), std::byte{0});
    sartor_output &entry = room.emplace_back();
    entry.name = name.c_str();
    entry.data = array.bytes();
    entry.capacity = array.byte_size();
  }
  return [=]() mutable {
    expect_ok(
        sartor_run(program.get(), nullptr, given.data(), given.size(), room.data(), room.size()));
  };
}

} // namespace

int main(int argc, char **argv) try {
  if (argc != 6) throw std::runtime_error("expected c++|c PACKAGE INPUTS OUTPUTS THREADS");
  int threads = std::stoi(argv[5]);
  sartor::Program program = sartor::load_program(argv[2], {.threads = threads});
  sartor::NamedArrays inputs = sartor::load_arrays(argv[3]), outputs = program.run(inputs);
  std::function<void()> run = [&] { program.run(inputs); };
  if (std::string_view(argv[1]) == "c") run = c_caller(argv[2], threads, inputs, outputs);
  run();
  sartor::save_npz(argv[4], outputs);
  serve_rounds(run);
} catch (const std::exception &error) {
  std::cerr << "bench_calls: " << error.what() << '\n';
  return 1;
}
