#include "runtime/ops/runtime_op.h"

#include "support/message.h"

namespace sartor {

const RuntimeOp &find_runtime_op(std::string_view name) {
  static const auto table = [] {
    std::map<std::string_view, RuntimeOp> runtime_ops;
    auto add = [&](const std::vector<RuntimeOp> &family) {
      for (const RuntimeOp &runtime_op : family) runtime_ops.emplace(runtime_op.name, runtime_op);
    };
    add(delegate_runtime_ops());
    add(fft_runtime_ops());
    add(lu_runtime_ops());
    add(list_runtime_ops());
    add(rank_runtime_ops());
    add(selecting_runtime_ops());
    add(sorting_runtime_ops());
    add(suppression_runtime_ops());
    return runtime_ops;
  }();
  auto entry = table.find(name);
  if (entry == table.end()) fail("the plan needs the unknown runtime op ", quote(name));
  return entry->second;
}

} // namespace sartor
