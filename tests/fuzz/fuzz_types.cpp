#include "entry.h"

#include "support/shape/dim_parser.h"

void sartor::fuzz::read_input(std::string_view bytes) {
  TensorType type = parse_tensor_type(bytes);
  expect(parse_tensor_type(type.str()).shape.size() == type.shape.size(),
         "the printed type to have the same rank");
}
