#include "backend/common/plan/work.h"

#include "graph/recurrence/core.h"
#include "passes/fusion/roles.h"

namespace sartor::codegen {
namespace {

Dim size_of(const Tensor &x) { return element_count(x.shape()); }

Dim operations_of(const Node &node) {
  Role role = role_of(node);
  if (role == Role::streaming_root) return size_of(node.operands()[0]);
  if (role != Role::pointwise && role != Role::reusing_root) return 0;
  Dim results = size_of(node.result());
  if (auto op = as_matmul(node)) return results * op->x1.dim(-1) * 2;
  if (auto op = node.as<ops::AttentionCore>()) {
    Dim queries = element_count(sublist(op->query.shape(), 0, op->query.rank() - 1));
    return queries * op->key.dim(-2) * (op->key.dim(-1) + op->value.dim(-1) + 1) * 2;
  }
  if (is_recurrence(node)) {
    RecurrenceSizes sizes(node);
    return sizes.steps * sizes.batch * size_of(sizes.weights) * 2;
  }
  if (auto op = node.as<ops::Pool>()) return results * element_count(op->kernel);
  if (auto op = node.as<ops::Convolve>())
    return results * element_count(sublist(op->weights.shape(), 1, op->weights.rank())) * 2;
  return results;
}

/// An argument may be read only in part, through a slice or a lookup.
Dim elements_read(const Tensor &argument) {
  auto picks = [](const Node &user) { return user.is<ops::Take>() || user.is<ops::SliceView>(); };
  std::vector<Node> users = users_of(argument);
  if (!std::ranges::all_of(users, picks)) return size_of(argument);
  Dim picked = 0;
  for (const Node &user : users) picked = picked + size_of(user.result());
  return Dim::min(picked, size_of(argument));
}

/// Bits per element in memory: compressed 4-bit weights are packed two to a byte.
int64_t stored_bits(Tensor x) {
  while (has_one_use(x) && users_of(x)[0].def().traits.view) x = users_of(x)[0].result();
  bool is_packed = has_one_use(x) && (users_of(x)[0].is<ops::DequantizeLoad>() ||
                                      users_of(x)[0].is<ops::QuantizedMatmul>());
  return is_packed && dtype_bits(x.dtype()) == 4 ? 4 : dtype_size(x.dtype()) * 8;
}

} // namespace

Work work_of(const FusionGroup &fusion_group, bool is_in_place) {
  Work work;
  if (is_in_place) {
    Tensor update = Region(fusion_group.stages[0]).fusion_root().operands().back();
    work.traffic = size_of(update) * 2 * dtype_size(update.dtype());
    return work;
  }
  std::set<const void *> counted;
  for (const Node &stage : fusion_group.stages) {
    Block body = stage.regions()[0];
    for (const Node &node : body.nodes()) work.operations = work.operations + operations_of(node);
    std::vector<Tensor> arguments = body.arguments();
    for (auto argument = arguments.begin(); const Tensor &operand : stage.operands()) {
      if (counted.insert(id_of(operand)).second)
        work.traffic = work.traffic + elements_read(*argument) * stored_bits(*argument) / 8;
      ++argument;
    }
    Tensor result = stage.result();
    counted.insert(id_of(result));
    if (!fusion_group.holds_results() || &stage == &fusion_group.stages.back())
      work.traffic = work.traffic + size_of(result) * dtype_size(result.dtype());
  }
  return work;
}

} // namespace sartor::codegen
