#include "entry.h"

#include <cstdlib>
#include <iostream>

namespace sartor::fuzz {

void expect(bool condition, std::string_view what) {
  if (condition) return;
  std::cerr << "expected " << what << '\n';
  std::abort();
}

void expect_same(const Array &a, const Array &b) {
  expect(a.dtype() == b.dtype() && a.shape() == b.shape() &&
             std::equal(a.bytes(), a.bytes() + a.byte_size(), b.bytes()),
         "the same array");
}

} // namespace sartor::fuzz

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer names it.
extern "C" int LLVMFuzzerTestOneInput(const char *bytes, size_t size) {
  try {
    sartor::fuzz::read_input({bytes, size});
  } catch (const sartor::Error &error) {
    sartor::fuzz::expect(*error.what() != '\0', "an error to have a message");
  }
  return 0;
}
