#include "backend/gpu/kernels/thread_groups.h"

#include "support/integer.h"
#include "support/shape/polynomial.h"

#include <bit>

namespace sartor::codegen::gpu {
namespace {

// With this many steps for each thread, the thread's own work outweighs the cost of combining.
constexpr int64_t min_thread_steps = 4, min_slice_steps = 16, min_part_steps = 32;
constexpr int min_threads = 64, usual_group_size = 128, max_slices = 8, max_parts = 128;

void reduce_in_thread_groups(Kernels &kernels, const GroupReduction &reduction,
                             const ThreadGroupShape &shape) {
  Kernel &kernel = kernels.add(reduction.method, shape.threads);
  Shader &code = kernel.code;
  ThreadGroups thread_groups(kernel, shape, reduction.items);
  Value own = code.loop(thread_groups.thread_in_group, code.size(reduction.steps), shape.group_size,
                        {reduction.accumulate.identity(code, reduction.dtype, 0)},
                        [&](const Value &step, const Values &total) {
                          return Values{reduction.accumulate(
                              total[0], reduction.term(kernel, thread_groups.item, step))};
                        })[0];
  Value total = thread_groups.combine(own, reduction.accumulate);
  code.when(thread_groups.is_leader, [&] { reduction.finish(kernel, thread_groups.item, total); });
}

} // namespace

ThreadGroupShape ThreadGroupShape::for_steps(const Dim &steps, bool is_contiguous,
                                             const Target &target) {
  int group_size = is_contiguous ? usual_group_size : max_slices;
  if (steps.is_constant()) {
    int64_t share = is_contiguous ? min_thread_steps : min_slice_steps;
    uint64_t wanted = std::bit_floor<uint64_t>(std::max<int64_t>(steps.value() / share, 1));
    group_size =
        static_cast<int>(std::min<uint64_t>(wanted, is_contiguous ? target.threads : max_slices));
  }
  return {is_contiguous && group_size >= min_threads ? group_size : target.threads, group_size,
          is_contiguous};
}

ThreadGroups::ThreadGroups(Kernel &kernel, const ThreadGroupShape &shape, const Dim &items)
    : group_size(shape.group_size), code_(kernel.code),
      spacing_(shape.is_contiguous ? 1 : shape.threads / shape.group_size) {
  int groups = shape.threads / group_size;
  kernel.tiles = ceil_divide(items, groups);
  auto [outer, inner] = split_index(code_.thread(), shape.is_contiguous ? group_size : groups);
  thread_in_group = group_size == 1 ? code_.size(0) : shape.is_contiguous ? inner : outer;
  item = code_.tile();
  is_real = code_.number(true, DType::boolean);
  if (groups > 1) {
    item = item * groups + (shape.is_contiguous ? outer : inner);
    is_real = is_within(item, code_.size(items));
    item = select(is_real, item, code_.size(items - 1));
  }
  is_leader = is_real & equal_to(thread_in_group, 0);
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
  if (group_size == 1) return own;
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
  code_.loop(1, std::bit_width<unsigned>(group_size), 1, [&](const Value &round) {
    Value half = code_.size(group_size) >> round;
    code_.when(thread_in_group < half, [&] {
      Values mine = load(thread);
      store(both(mine, load(thread + half * spacing_)));
    });
    code_.barrier();
  });
  Values total = load(thread - thread_in_group * spacing_);
  code_.barrier();
  return total;
}

Value ThreadGroups::combine(const Value &own, const Accumulator &accumulate) {
  bool is_sum = accumulate.kind == ReduceKind::sum;
  if (group_size != code_.threads || own.dtype != DType::float32 ||
      !(is_sum || accumulate.kind == ReduceKind::max) ||
      !code_.target.has(vulkan::subgroups_feature))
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
  if (group_size == 1) return identity;
  const Memory &parts = slots(0, own.dtype);
  parts.store(code_.thread(), own);
  code_.barrier();
  Value total = code_.loop(code_.thread() - thread_in_group * spacing_, code_.thread(), spacing_,
                           {identity}, [&](const Value &slot, const Values &sum) {
                             return Values{both(sum[0], convert(parts.load(slot), own.dtype))};
                           })[0];
  code_.barrier();
  return total;
}

void ThreadGroups::share(const Operand &first, const Value &end,
                         const std::function<void(const Value &)> &body) {
  code_.loop(thread_in_group + first, end, group_size, body);
}

std::pair<Value, Value> ThreadGroups::own_run(const Dim &steps) {
  Value length = code_.size(ceil_divide(steps, group_size));
  Value first = thread_in_group * length;
  return {first, min(first + length, code_.size(steps))};
}

void generate_group_reduction(Kernels &kernels, const GroupReduction &reduction) {
  ThreadGroupShape shape =
      ThreadGroupShape::for_steps(reduction.steps, reduction.is_contiguous, kernels.target);
  int64_t part_steps = min_part_steps * shape.group_size;
  if (!reduction.has_few_items || provably_at_most(reduction.steps, 2 * part_steps))
    return reduce_in_thread_groups(kernels, reduction, shape);

  Dim parts = Dim::max(Dim::min(reduction.steps / part_steps, max_parts), 1);
  Dim length = ceil_divide(reduction.steps, parts);
  Kernel::Scratch totals = kernels.add_scratch(reduction.items * parts, reduction.dtype);
  GroupReduction first = reduction, second = reduction;
  first.items = reduction.items * parts;
  first.steps = length;
  first.term = [&](Kernel &kernel, const Value &number, const Value &step) {
    Shader &code = kernel.code;
    auto [part, item] = split_index(number, reduction.items);
    Value own = step + part * code.size(length);
    Value term = reduction.term(kernel, item, min(own, code.size(reduction.steps - 1)));
    return select(own < code.size(reduction.steps), term,
                  reduction.accumulate.identity(code, reduction.dtype, 0));
  };
  first.finish = [&](Kernel &kernel, const Value &number, const Value &total) {
    kernel.write(totals).store(number, total);
  };
  reduce_in_thread_groups(kernels, first, shape);
  second.steps = parts;
  second.term = [&](Kernel &kernel, const Value &item, const Value &part) {
    return kernel.read(totals).load(item + part * kernel.code.size(reduction.items));
  };
  reduce_in_thread_groups(
      kernels, second, ThreadGroupShape::for_steps(parts, reduction.is_contiguous, kernels.target));
  kernels.all.back().counts_work = false;
}

} // namespace sartor::codegen::gpu
