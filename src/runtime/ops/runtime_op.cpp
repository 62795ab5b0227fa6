#include "runtime/ops/runtime_op.h"

#include "support/message.h"

namespace sartor {

const Routine &find_routine(std::string_view name) {
  static const auto table = [] {
    std::map<std::string_view, Routine> routines;
    auto add = [&](const std::vector<Routine> &family) {
      for (const Routine &routine : family) routines.emplace(routine.name, routine);
    };
    add(delegate_routines());
    add(fft_routines());
    add(lu_routines());
    add(list_routines());
    add(rank_routines());
    add(sorting_routines());
    return routines;
  }();
  auto entry = table.find(name);
  if (entry == table.end()) fail("the plan needs the unknown routine ", quote(name));
  return entry->second;
}

} // namespace sartor
