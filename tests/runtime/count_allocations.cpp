// Prints how often steady runs through the C API ask the C library or the system for memory.
// Usage: count-allocations PACKAGE INPUTS.npz...; the runs take the inputs in turn.
#include "sartor/array_files.h"
#include "sartor/runtime.h"
#include "support/message.h"

#include <atomic>
#include <iostream>
#include <sys/syscall.h>
#include <unistd.h>

namespace {
std::atomic<int64_t> allocations = 0;
}

// NOLINTBEGIN(bugprone-reserved-identifier,readability-identifier-naming,performance-no-int-to-ptr)
extern "C" {
void *__libc_malloc(size_t);
void *__libc_calloc(size_t, size_t);
void *__libc_realloc(void *, size_t);
void *__libc_memalign(size_t, size_t);

// Exported, so that `operator new` in the C++ library comes here too.
#pragma GCC visibility push(default)
void *malloc(size_t bytes) { return ++allocations, __libc_malloc(bytes); }
void *calloc(size_t count, size_t bytes) { return ++allocations, __libc_calloc(count, bytes); }
void *realloc(void *block, size_t bytes) { return ++allocations, __libc_realloc(block, bytes); }
void *aligned_alloc(size_t step, size_t bytes) {
  return ++allocations, __libc_memalign(step, bytes);
}
void *mmap(void *at, size_t bytes, int protection, int flags, int file, off_t offset) {
  ++allocations;
  return reinterpret_cast<void *>(syscall(SYS_mmap, at, bytes, protection, flags, file, offset));
}
#pragma GCC visibility pop
}
// NOLINTEND(bugprone-reserved-identifier,readability-identifier-naming,performance-no-int-to-ptr)

namespace sartor {
namespace {

void check(sartor_status status) {
  if (status != SARTOR_OK) fail(sartor_last_error());
}

struct Run {
  Run(sartor_program *program, const char *path) : arrays(load_npz(path)) {
    for (const auto &[name, array] : arrays)
      inputs.push_back({name.c_str(), static_cast<int32_t>(array.dtype()),
                        static_cast<int32_t>(array.rank()), array.shape().data(), array.bytes(),
                        static_cast<size_t>(array.byte_size()), SARTOR_CPU});
    size_t count = 0;
    check(sartor_port_count(program, nullptr, SARTOR_OUTPUTS, &count));
    outputs.resize(count);
    sartor_run(program, nullptr, inputs.data(), inputs.size(), outputs.data(), count);
    for (sartor_output &output : outputs) {
      output.capacity = std::max<int64_t>(output.bytes, 0);
      output.data = memory.emplace_back(output.capacity).data();
    }
  }

  void run(sartor_program *program) {
    check(
        sartor_run(program, nullptr, inputs.data(), inputs.size(), outputs.data(), outputs.size()));
    check(sartor_run_async(program, nullptr, inputs.data(), inputs.size(), outputs.data(),
                           outputs.size(), nullptr, nullptr));
    check(sartor_wait(program));
  }

  NamedArrays arrays;
  std::vector<sartor_input> inputs;
  std::vector<sartor_output> outputs;
  std::vector<std::vector<char>> memory;
};

} // namespace
} // namespace sartor

int main(int argc, char **argv) { // NOLINT(bugprone-exception-escape): that fails the test.
  sartor_program *program = nullptr;
  sartor::check(sartor_load(argc > 1 ? argv[1] : "", nullptr, &program));
  std::vector<sartor::Run> runs;
  runs.reserve(argc);
  for (int i = 2; i < argc; ++i) runs.emplace_back(program, argv[i]);
  auto count_rounds = [&] {
    for (int round = 0; round < 4; ++round)
      for (sartor::Run &run : runs) run.run(program);
    return allocations.exchange(0);
  };
  int64_t first = count_rounds();
  std::cout << count_rounds() << '\n';
  return first > 0 ? 0 : 1; // Or the counter is not connected.
}
