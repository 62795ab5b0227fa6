#include "entry.h"

#include "support/io/archives/npz.h"

void sartor::fuzz::read_input(std::string_view bytes) {
  for (const auto &[name, array] : parse_npz(bytes)) expect_same(array, array.copy());
}
