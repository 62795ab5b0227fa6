// Prints a `Value`. That needs the graph's types, which the readers in format/ are built without.
#include "import/torch/format/program.h"

#include "support/message.h"

namespace sartor::torch {

std::string Value::str() const {
  switch (kind) {
  case Kind::none: return "None";
  case Kind::flag: return "a bool";
  case Kind::integer: return integer.str();
  case Kind::real: return tensor ? "a float that each run computes" : to_text(real);
  case Kind::complex: return "a complex number";
  case Kind::text: return quote(text);
  case Kind::dtype: return to_text(dtype);
  case Kind::tensor: return tensor.type().str();
  case Kind::list: return to_text(items);
  case Kind::graph: return "a graph";
  case Kind::name:
  case Kind::other: break;
  }
  return text;
}

} // namespace sartor::torch
