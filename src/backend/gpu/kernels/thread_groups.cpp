#include "backend/gpu/kernels/thread_groups.h"

#include "support/integer.h"
#include "support/shape/polynomial.h"

#include <bit>

namespace sartor::codegen::gpu {
namespace {

// With this many steps for each, a member's share outweighs combining.
constexpr int64_t least_member_steps = 4, least_slice_steps = 16, least_part_steps = 32;
constexpr int least_threads = 64, usual_members = 128, most_slices = 8, most_parts = 128;

void fold_in_teams(Kernels &kernels, const Folding &f, const TeamShape &shape) {
  Kernel &kernel = kernels.add(f.method, shape.threads);
  Shader &code = kernel.code;
  Teams teams(kernel, shape, f.items);
  Value own = code.loop(teams.member, code.size(f.steps), shape.members,
                        {f.accumulate.identity(code, f.dtype, 0)},
                        [&](const Value &step, const Values &total) {
                          return Values{f.accumulate(total[0], f.term(kernel, teams.item, step))};
                        })[0];
  Value total = teams.combine(own, f.accumulate);
  code.when(teams.is_leader, [&] { f.finish(kernel, teams.item, total); });
}

} // namespace

TeamShape TeamShape::for_steps(const Dim &steps, bool are_neighbours, const Target &target) {
  int members = are_neighbours ? usual_members : most_slices;
  if (steps.is_constant()) {
    int64_t share = are_neighbours ? least_member_steps : least_slice_steps;
    uint64_t wanted = std::bit_floor<uint64_t>(std::max<int64_t>(steps.value() / share, 1));
    members =
        static_cast<int>(std::min<uint64_t>(wanted, are_neighbours ? target.threads : most_slices));
  }
  return {are_neighbours && members >= least_threads ? members : target.threads, members,
          are_neighbours};
}

Teams::Teams(Kernel &kernel, const TeamShape &shape, const Dim &items)
    : members(shape.members), code_(kernel.code),
      spacing_(shape.are_neighbours ? 1 : shape.threads / shape.members) {
  int teams = shape.threads / members;
  kernel.tiles = ceil_divide(items, teams);
  auto [outer, inner] = split_index(code_.thread(), shape.are_neighbours ? members : teams);
  member = members == 1 ? code_.size(0) : shape.are_neighbours ? inner : outer;
  item = code_.tile();
  is_real = code_.number(true, DType::boolean);
  if (teams > 1) {
    item = item * teams + (shape.are_neighbours ? outer : inner);
    is_real = is_within(item, code_.size(items));
    item = choose(is_real, item, code_.size(items - 1));
  }
  is_leader = is_real & equal_to(member, 0);
}

DType widened(DType dtype) {
  if (dtype_size(dtype) >= 4) return dtype;
  return is_signed_integer(dtype) ? DType::int32 : DType::uint32;
}

const Memory &Teams::slots(size_t number, DType dtype) {
  auto [entry, is_new] = slots_.try_emplace({number, widened(dtype)});
  if (is_new) entry->second = code_.add_shared(code_.threads, widened(dtype));
  return entry->second;
}

Values Teams::combine(const Values &own, const Combine &both) {
  if (members == 1) return own;
  Value thread = code_.thread();
  auto store = [&](const Values &values) {
    for (size_t i = 0; i < own.size(); ++i) slots(i, own[i].dtype).store(thread, values[i]);
  };
  auto load = [&](const Value &slot) {
    Values values;
    for (size_t i = 0; i < own.size(); ++i)
      values.push_back(convert(slots(i, own[i].dtype).load(slot), own[i].dtype));
    return values;
  };
  store(own);
  code_.barrier();
  code_.loop(1, std::bit_width<unsigned>(members), 1, [&](const Value &round) {
    Value half = code_.size(members) >> round;
    code_.when(member < half, [&] {
      Values mine = load(thread);
      store(both(mine, load(thread + half * spacing_)));
    });
    code_.barrier();
  });
  Values total = load(thread - member * spacing_);
  code_.barrier();
  return total;
}

Value Teams::combine(const Value &own, const Accumulator &accumulate) {
  bool is_sum = accumulate.kind == "sum";
  if (members != code_.threads || own.dtype != DType::float32 ||
      !(is_sum || accumulate.kind == "max") || !code_.target.has(vulkan::subgroups_feature))
    return combine(Values{own}, [&](const Values &a, const Values &b) {
      return Values{accumulate(a[0], b[0])};
    })[0];
  Value part = is_sum ? code_.subgroup_sum(own) : code_.subgroup_max(own);
  if (!is_sum) {
    Value missing = code_.subgroup_sum(choose(is_nan(own), own, 0));
    part = choose(is_nan(missing), missing, part);
  }
  const Memory &parts = slots(0, own.dtype);
  code_.when(code_.is_elected(), [&] { parts.store(code_.subgroup(), part); });
  code_.barrier();
  Value total = code_.loop(1, code_.subgroup_count(), 1, {parts.load(0)},
                           [&](const Value &i, const Values &sum) {
                             return Values{accumulate(sum[0], parts.load(i))};
                           })[0];
  code_.barrier();
  return total;
}

Value Teams::before(const Value &own, const Value &identity,
                    const std::function<Value(Value, Value)> &both) {
  if (members == 1) return identity;
  const Memory &parts = slots(0, own.dtype);
  parts.store(code_.thread(), own);
  code_.barrier();
  Value total = code_.loop(code_.thread() - member * spacing_, code_.thread(), spacing_, {identity},
                           [&](const Value &slot, const Values &sum) {
                             return Values{both(sum[0], convert(parts.load(slot), own.dtype))};
                           })[0];
  code_.barrier();
  return total;
}

void Teams::share(const Term &first, const Value &end,
                  const std::function<void(const Value &)> &body) {
  code_.loop(member + first, end, members, body);
}

std::pair<Value, Value> Teams::own_run(const Dim &steps) {
  Value length = code_.size(ceil_divide(steps, members));
  Value first = member * length;
  return {first, lesser(first + length, code_.size(steps))};
}

void generate_folding(Kernels &kernels, const Folding &f) {
  TeamShape shape = TeamShape::for_steps(f.steps, f.are_steps_neighbours, kernels.target);
  int64_t part_steps = least_part_steps * shape.members;
  if (!f.has_few_items || provably_at_most(f.steps, 2 * part_steps))
    return fold_in_teams(kernels, f, shape);

  Dim parts = Dim::max(Dim::min(f.steps / part_steps, most_parts), 1);
  Dim length = ceil_divide(f.steps, parts);
  Kernel::Scratch totals = kernels.add_scratch(f.items * parts, f.dtype);
  Folding first = f, second = f;
  first.items = f.items * parts;
  first.steps = length;
  first.term = [&](Kernel &kernel, const Value &number, const Value &step) {
    Shader &code = kernel.code;
    auto [part, item] = split_index(number, f.items);
    Value own = step + part * code.size(length);
    Value term = f.term(kernel, item, lesser(own, code.size(f.steps - 1)));
    return choose(own < code.size(f.steps), term, f.accumulate.identity(code, f.dtype, 0));
  };
  first.finish = [&](Kernel &kernel, const Value &number, const Value &total) {
    kernel.write(totals).store(number, total);
  };
  fold_in_teams(kernels, first, shape);
  second.steps = parts;
  second.term = [&](Kernel &kernel, const Value &item, const Value &part) {
    return kernel.read(totals).load(item + part * kernel.code.size(f.items));
  };
  fold_in_teams(kernels, second,
                TeamShape::for_steps(parts, f.are_steps_neighbours, kernels.target));
  kernels.all.back().counts_work = false;
}

} // namespace sartor::codegen::gpu
