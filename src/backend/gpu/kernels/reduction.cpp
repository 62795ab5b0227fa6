// Reductions, prefix scans and pooling.
#include "backend/gpu/generators.h"

#include "backend/gpu/kernels/operands.h"
#include "backend/gpu/kernels/thread_groups.h"
#include "support/shape/polynomial.h"

namespace sartor::codegen::gpu {
namespace {

constexpr int64_t few_items = 1024;

} // namespace

void generate_reduction(Kernels &kernels, const Region &region, const ops::Reduce &op) {
  const Shape &shape = op.x.shape();
  Expression input(region, op.x, shape);
  Epilogue epilogue(region);
  Ints kept, reduced;
  for (int64_t axis = 0; axis < op.x.rank(); ++axis)
    (contains(op.axes, axis) ? reduced : kept).push_back(axis);
  MergedAxes items = merge_axes(shape, kept, joined(input.views(), epilogue.views()));
  MergedAxes steps = merge_axes(shape, reduced, input.views());
  bool ends_in_steps = items.empty() || (!steps.empty() && steps.back().axis > items.back().axis);
  generate_group_reduction(
      kernels, {"reduce",
                total_size(items),
                total_size(steps),
                ends_in_steps,
                {op.kind},
                op.x.dtype(),
                [&](Kernel &kernel, const Value &item, const Value &step) {
                  Position start = Position::of(item, items);
                  return input.emit(kernel, start + Position::of(step, steps));
                },
                [&](Kernel &kernel, const Value &item, const Value &total) {
                  epilogue.emit(kernel, Position::of(item, items), total);
                },
                provably_at_most(total_size(items), ends_in_steps ? few_items / 16 : few_items)});
}

// Reduce-then-scan: each thread totals one contiguous chunk of a line, and then scans the chunk
// starting from the total of the earlier chunks.
void generate_cumulative(Kernels &kernels, const Region &region, const ops::PrefixScan &op) {
  const Shape &shape = op.x.shape();
  Expression input(region, op.x, shape);
  Epilogue epilogue(region);
  MergedAxes lines =
      merge_axes(shape, joined(axis_range(0, op.axis), axis_range(op.axis + 1, op.x.rank())),
                 joined(input.views(), epilogue.views()));
  ThreadGroupShape group_shape = ThreadGroupShape::for_steps(
      shape[op.axis], lines.empty() || lines.back().axis < op.axis, kernels.target);
  Kernel &kernel = kernels.add("prefix_scan", group_shape.threads);
  Shader &code = kernel.code;
  ThreadGroups thread_groups(kernel, group_shape, total_size(lines));
  Position start = Position::of(thread_groups.item, lines);
  auto position = [&](const Value &step) {
    return start.at(op.axis, op.reverse ? code.size(shape[op.axis] - 1) - step : step);
  };

  bool is_logarithmic = op.kind == ReduceKind::logsumexp;
  Accumulator accumulate{is_logarithmic ? ReduceKind::max : op.kind};
  auto both = [&](const Value &a, const Value &b) {
    return is_logarithmic ? log_of_exponentials(a, b) : accumulate(a, b);
  };
  auto [first, end] = thread_groups.own_run(shape[op.axis]);
  auto run = [&](const Value &initial, bool stores) {
    return code.loop(first, end, 1, {initial}, [&](const Value &step, const Values &before) {
      Value total = both(before[0], input.emit(kernel, position(step)));
      if (stores) epilogue.emit(kernel, position(step), op.exclusive ? before[0] : total);
      return Values{total};
    })[0];
  };
  Value identity = accumulate.identity(code, op.x.dtype(), 0);
  Value earlier = group_shape.group_size == 1
                      ? identity
                      : thread_groups.before(run(identity, false), identity, both);
  code.when(thread_groups.is_real, [&] { run(earlier, true); });
}

void generate_pool(Kernels &kernels, const Region &region, const ops::Pool &op) {
  const Shape &shape = region.computed.shape();
  auto [outer, view] = region.resolve(op.x);
  std::vector<WindowAxis> windows = window_axes(region.fusion_root());
  MergedAxes axes, taps;
  for (int64_t axis = 0; axis < std::ssize(shape); ++axis) axes.push_back({shape[axis], axis});
  for (const WindowAxis &window : windows) taps.push_back({window.kernel, std::ssize(taps) + 1});
  Epilogue epilogue(region);
  Accumulator accumulate{op.kind};
  auto term = [&](Kernel &kernel, const Value &item, const Value &step) {
    Position result = Position::of(item, axes);
    Place place = window_place(kernel.code, view, windows, result, Position::of(step, taps));
    Value value = kernel.read(outer).load(select(place.is_inside, place.offset, 0));
    return select(place.is_inside, convert(value, op.x.dtype()),
                  accumulate.identity(kernel.code, op.x.dtype(), 0));
  };
  auto finish = [&](Kernel &kernel, const Value &item, const Value &total) {
    epilogue.emit(kernel, Position::of(item, axes), total);
  };
  generate_group_reduction(kernels, {"pool", element_count(shape), total_size(taps), false,
                                     accumulate, op.x.dtype(), term, finish, false});
}

} // namespace sartor::codegen::gpu
