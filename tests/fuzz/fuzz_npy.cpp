#include "entry.h"

#include "support/io/npy.h"

void sartor::fuzz::read_input(std::string_view bytes) {
  Array array = view_npy({bytes, nullptr});
  expect_same(array, parse_npy(format_npy(array)));
}
