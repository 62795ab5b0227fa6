#include "graph/reduce_kind.h"

#include "support/dtype/element.h"
#include "support/message.h"
#include "support/shape/shape.h"

namespace sartor {
namespace {

/// In the order of `ReduceKind`.
constexpr std::array<std::string_view, 6> reduce_kind_names{"sum", "prod",      "max",
                                                            "min", "logsumexp", "set"};

} // namespace

std::string to_text(ReduceKind kind) {
  return std::string(reduce_kind_names[static_cast<size_t>(kind)]);
}

ReduceKind parse_reduce_kind(const std::string &text) {
  const auto *name = std::ranges::find(reduce_kind_names, text);
  if (name == reduce_kind_names.end())
    fail("kind must be one of ", join(reduce_kind_names), ", got ", quote(text));
  return static_cast<ReduceKind>(name - reduce_kind_names.begin());
}

void expect_reduce_kind(ReduceKind kind, std::initializer_list<ReduceKind> allowed) {
  if (!contains(allowed, kind))
    fail("kind must be one of ", join(allowed), ", got ", quote(to_text(kind)));
}

Array identity_of(ReduceKind kind, DType dtype) {
  double infinity = std::numeric_limits<double>::infinity();
  return scalar_array(dtype, kind == ReduceKind::sum    ? 0
                             : kind == ReduceKind::prod ? 1
                             : kind == ReduceKind::min  ? infinity
                                                        : -infinity);
}

} // namespace sartor
