// Times greedy generation from a package whose cache `bind_state` bound, with the runtime alone.
#include "support/platform/resident_memory.h"

#include <sartor/program.h>

#include <algorithm>
#include <chrono>
#include <iostream>

namespace {

/// One program takes a whole prompt, and then a token at a time.
int64_t next_token(const sartor::Program &program, const std::vector<int64_t> &tokens) {
  sartor::Array ids = sartor::Array::from(tokens, {1, std::ssize(tokens)});
  sartor::Array logits = program.run({{"input_ids", ids}}).begin()->second;
  std::span<const float> last = logits.values<float>().last(logits.shape().back());
  return std::ranges::max_element(last) - last.begin();
}

} // namespace

int main(int argc, char **argv) try {
  if (argc < 5) {
    std::cerr << "usage: bench_decode_package PACKAGE THREADS COUNT TOKEN...\n";
    return 2;
  }
  sartor::Program program = sartor::load_program(argv[1], {.threads = std::stoi(argv[2])});
  std::vector<int64_t> prompt;
  for (int i = 4; i < argc; ++i) prompt.push_back(std::stoll(argv[i]));
  int count = std::stoi(argv[3]);

  int64_t token = next_token(program, prompt);
  std::cout << R"({"tokens": [)" << token;
  auto start = std::chrono::steady_clock::now();
  for (int i = 1; i < count; ++i) std::cout << ", " << (token = next_token(program, {token}));
  std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start;
  std::cout << R"(], "tokens_per_second": )" << (count - 1) / elapsed.count()
            << R"(, "peak_megabytes": )" << sartor::peak_megabytes() << "}\n";
  return 0;
} catch (const std::exception &error) {
  std::cerr << error.what() << '\n';
  return 1;
}
