#include "backend/gpu/kernels/thread_groups.h"

#include "support/integer.h"
#include "support/shape/polynomial.h"

#include <bit>

namespace sartor::codegen::gpu {
namespace {

// With this many steps for each, a member's share outweighs combining.
constexpr int64_t min_member_steps = 4, min_slice_steps = 16, min_part_steps = 32;
constexpr int min_threads = 64, usual_members = 128, max_slices = 8, max_parts = 128;

void reduce_in_thread_groups(Kernels &kernels, const GroupReduction &f,
                             const ThreadGroupShape &shape) {
  Kernel &kernel = kernels.add(f.method, shape.threads);
  Shader &code = kernel.code;
  ThreadGroups thread_groups(kernel, shape, f.items);
  Value own = code.loop(
      thread_groups.member, code.size(f.steps), shape.members,
      {f.accumulate.identity(code, f.dtype, 0)}, [&](const Value &step, const Values &total) {
        return Values{f.accumulate(total[0], f.term(kernel, thread_groups.item, step))};
      })[0];
  Value total = thread_groups.combine(own, f.accumulate);
  code.when(thread_groups.is_leader, [&] { f.finish(kernel, thread_groups.item, total); });
}

} // namespace

ThreadGroupShape ThreadGroupShape::for_steps(const Dim &steps, bool are_neighbours,
                                             const Target &target) {
  int members = are_neighbours ? usual_members : max_slices;
  if (steps.is_constant()) {
    int64_t share = are_neighbours ? min_member_steps : min_slice_steps;
    uint64_t wanted = std::bit_floor<uint64_t>(std::max<int64_t>(steps.value() / share, 1));
    members =
        static_cast<int>(std::min<uint64_t>(wanted, are_neighbours ? target.threads : max_slices));
  }
  return {are_neighbours && members >= min_threads ? members : target.threads, members,
          are_neighbours};
}

ThreadGroups::ThreadGroups(Kernel &kernel, const ThreadGroupShape &shape, const Dim &items)
    : members(shape.members), code_(kernel.code),
      spacing_(shape.are_neighbours ? 1 : shape.threads / shape.members) {
  int thread_groups = shape.threads / members;
  kernel.tiles = ceil_divide(items, thread_groups);
  auto [outer, inner] = split_index(code_.thread(), shape.are_neighbours ? members : thread_groups);
  member = members == 1 ? code_.size(0) : shape.are_neighbours ? inner : outer;
  item = code_.tile();
  is_real = code_.number(true, DType::boolean);
  if (thread_groups > 1) {
    item = item * thread_groups + (shape.are_neighbours ? outer : inner);
    is_real = is_within(item, code_.size(items));
    item = select(is_real, item, code_.size(items - 1));
  }
  is_leader = is_real & equal_to(member, 0);
}

DType widened(DType dtype) {
  if (dtype_size(dtype) >= 4) return dtype;
  return is_signed_integer(dtype) ? DType::int32 : DType::uint32;
}

const Memory &ThreadGroups::slots(size_t number, DType dtype) {
  auto [entry, is_new] = slots_.try_emplace({number, widened(dtype)});
  if (is_new) entry->second = code_.add_shared(code_.threads, widened(dtype));
  return entry->second;
}

Values ThreadGroups::combine(const Values &own, const Combine &both) {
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

Value ThreadGroups::combine(const Value &own, const Accumulator &accumulate) {
  bool is_sum = accumulate.kind == "sum";
  if (members != code_.threads || own.dtype != DType::float32 ||
      !(is_sum || accumulate.kind == "max") || !code_.target.has(vulkan::subgroups_feature))
    return combine(Values{own}, [&](const Values &a, const Values &b) {
      return Values{accumulate(a[0], b[0])};
    })[0];
  Value part = is_sum ? code_.subgroup_sum(own) : code_.subgroup_max(own);
  if (!is_sum) {
    Value missing = code_.subgroup_sum(select(is_nan(own), own, 0));
    part = select(is_nan(missing), missing, part);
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

Value ThreadGroups::before(const Value &own, const Value &identity,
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

void ThreadGroups::share(const Operand &first, const Value &end,
                         const std::function<void(const Value &)> &body) {
  code_.loop(member + first, end, members, body);
}

std::pair<Value, Value> ThreadGroups::own_run(const Dim &steps) {
  Value length = code_.size(ceil_divide(steps, members));
  Value first = member * length;
  return {first, min(first + length, code_.size(steps))};
}

void generate_group_reduction(Kernels &kernels, const GroupReduction &f) {
  ThreadGroupShape shape =
      ThreadGroupShape::for_steps(f.steps, f.are_steps_neighbours, kernels.target);
  int64_t part_steps = min_part_steps * shape.members;
  if (!f.has_few_items || provably_at_most(f.steps, 2 * part_steps))
    return reduce_in_thread_groups(kernels, f, shape);

  Dim parts = Dim::max(Dim::min(f.steps / part_steps, max_parts), 1);
  Dim length = ceil_divide(f.steps, parts);
  Kernel::Scratch totals = kernels.add_scratch(f.items * parts, f.dtype);
  GroupReduction first = f, second = f;
  first.items = f.items * parts;
  first.steps = length;
  first.term = [&](Kernel &kernel, const Value &number, const Value &step) {
    Shader &code = kernel.code;
    auto [part, item] = split_index(number, f.items);
    Value own = step + part * code.size(length);
    Value term = f.term(kernel, item, min(own, code.size(f.steps - 1)));
    return select(own < code.size(f.steps), term, f.accumulate.identity(code, f.dtype, 0));
  };
  first.finish = [&](Kernel &kernel, const Value &number, const Value &total) {
    kernel.write(totals).store(number, total);
  };
  reduce_in_thread_groups(kernels, first, shape);
  second.steps = parts;
  second.term = [&](Kernel &kernel, const Value &item, const Value &part) {
    return kernel.read(totals).load(item + part * kernel.code.size(f.items));
  };
  reduce_in_thread_groups(
      kernels, second, ThreadGroupShape::for_steps(parts, f.are_steps_neighbours, kernels.target));
  kernels.all.back().counts_work = false;
}

} // namespace sartor::codegen::gpu
