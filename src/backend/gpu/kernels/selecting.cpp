// The runtime ops whose result length depends on data: non-zero, unique and non-max suppression.
#include "backend/gpu/generators.h"

#include "backend/gpu/kernels/sorting.h"
#include "backend/gpu/kernels/thread_groups.h"

namespace sartor::codegen::gpu {
namespace {

constexpr int index_bits = 31;

/// Stream compaction in one workgroup: numbers the kept entries in order, and passes each to
/// `keep`. Fills the rest of each `padded` tensor with zeros, and stores the count in the node's
/// last result.
void compact(Kernel &kernel, const Node &node, const Dim &entries,
             const std::function<Value(const Value &)> &is_kept,
             const std::function<void(const Value &entry, const Value &number)> &keep,
             const std::vector<Tensor> &padded) {
  Shader &code = kernel.code;
  ThreadGroups thread_group(kernel, ThreadGroupShape::whole(code.target), 1);
  auto [first, end] = thread_group.own_run(entries);
  auto count = [&](const Value &start, bool keeps) {
    return code.loop(first, end, 1, {start}, [&](const Value &entry, const Values &number) {
      Value flag = is_kept(entry);
      if (keeps) code.when(flag, [&] { keep(entry, number[0]); });
      return Values{number[0] + convert(flag, DType::int32)};
    })[0];
  };
  Value own = count(code.size(0), false);
  count(thread_group.before(own, code.size(0), std::plus()), true);
  Value total = thread_group.combine(own, Accumulator{ReduceKind::sum});
  for (const Tensor &result : padded)
    thread_group.share(total, code.size(element_count(result.shape())), [&](const Value &index) {
      kernel.write(result).store(index, code.size(0));
    });
  code.when(thread_group.is_leader, [&] { kernel.write(node.results().back()).store(0, total); });
}

/// Lexicographic comparison: -1, 0 or 1 if row `a` is less than, equal to or greater than row `b`.
Value compare_rows(Kernel &kernel, const Tensor &x, const Value &a, const Value &b) {
  Shader &code = kernel.code;
  Value width = code.size(x.dim(1));
  return code.loop(0, width, 1, {code.size(0)}, [&](const Value &column, const Values &order) {
    Value left = key_of(kernel.read(x).load(a * width + column), false);
    Value right = key_of(kernel.read(x).load(b * width + column), false);
    Value own = convert(right < left, DType::int32);
    own = own - convert(left < right, DType::int32);
    return Values{select(equal_to(order[0], 0), own, order[0])};
  })[0];
}

Value holds_nan(Kernel &kernel, const Tensor &x, const Value &row) {
  Value width = kernel.code.size(x.dim(1));
  return kernel.code.loop(0, width, 1, {kernel.code.number(false, DType::boolean)},
                          [&](const Value &column, const Values &found) {
                            return Values{found[0] |
                                          is_nan(kernel.read(x).load(row * width + column))};
                          })[0];
}

struct Box {
  Box(Kernel &kernel, const ops::SurvivingBoxes &op, const Value &number) {
    for (int axis = 0; axis < 2; ++axis) {
      Value a = kernel.read(op.boxes).load(number * 4 + axis),
            b = kernel.read(op.boxes).load(number * 4 + (axis + 2));
      low[axis] = op.centered ? a - b * 0.5 : min(b, a);
      high[axis] = op.centered ? a + b * 0.5 : max(b, a);
    }
  }

  Value area() const {
    Value height = high[0] - low[0];
    return height * (high[1] - low[1]);
  }

  Value overlaps(const Box &other, const Value &most) const {
    Values extents;
    for (int axis = 0; axis < 2; ++axis) {
      Value end = min(other.high[axis], high[axis]);
      extents.push_back(end - max(other.low[axis], low[axis]));
    }
    Value shared = extents[0] * extents[1], both = area();
    both = both + other.area() - shared;
    Value meets = 0 < min(extents[0], extents[1]);
    return meets & (most < most.code->careful_quotient(shared, both));
  }

  std::array<Value, 2> low, high;
};

/// Greedy non-max suppression. One workgroup for each class visits its boxes in order of decreasing
/// score. The boxes kept so far are divided among the threads, and each thread reads only its own.
void suppress_overlaps(Kernel &kernel, const Node &node, const SortedRows &sorted,
                       const Kernel::Scratch &kept, const Kernel::Scratch &flags) {
  auto op = ops::SurvivingBoxes::read(node.args());
  Shader &code = kernel.code;
  ThreadGroups thread_group(kernel, ThreadGroupShape::whole(code.target),
                            op.scores.dim(0) * op.scores.dim(1));
  Value length = code.size(op.scores.dim(2)), start = thread_group.item * length;
  Value first_box = split_index(thread_group.item, op.scores.dim(1)).first * length;
  Value max_overlap = kernel.read(op.iou_threshold).load(0);
  Value max_boxes = convert(kernel.read(op.max_per_class).load(0), DType::int64);
  Value is_share = 0 <= max_overlap;
  kernel.fail_where(equal_to(is_share & (max_overlap <= 1), false), max_overlap,
                    {node.source_loc(), "iou_threshold must be from 0 to 1, got {}", 0});
  Memory own = kernel.write(kept);
  code.loop(0, length, 1, {code.size(0)}, [&](const Value &place, const Values &count) {
    Value number = sorted.at(kernel, start + place);
    Value is_wanted = convert(count[0], DType::int64) < max_boxes;
    if (op.score_threshold) {
      Value score = kernel.read(op.scores).load(start + number);
      is_wanted = is_wanted & (kernel.read(op.score_threshold).load(0) < score);
    }
    auto is_clear = [&] {
      Box box(kernel, op, first_box + number);
      Value overlaps = code.loop(
          thread_group.thread_in_group, count[0], thread_group.group_size,
          {code.number(0, DType::float32)}, [&](const Value &slot, const Values &sum) {
            Box better(kernel, op, first_box + own.load(start + slot));
            return Values{sum[0] + convert(box.overlaps(better, max_overlap), DType::float32)};
          })[0];
      return Values{equal_to(thread_group.combine(overlaps, Accumulator{ReduceKind::sum}), 0)};
    };
    Value survives = convert(code.branch(is_wanted, is_clear, [&] { return Values{is_wanted}; })[0],
                             DType::int32);
    code.when(equal_to(count[0] & (thread_group.group_size - 1), thread_group.thread_in_group),
              [&] {
                own.store(start + count[0], number);
                kernel.write(flags).store(start + place, survives);
              });
    return Values{count[0] + survives};
  });
}

} // namespace

void generate_true_positions(Kernels &kernels, const Node &node) {
  Tensor flags = node.operands()[0];
  Kernel &kernel = kernels.add("true_positions");
  compact(
      kernel, node, element_count(flags.shape()),
      [&](const Value &entry) { return kernel.read(flags).load(entry); },
      [&](const Value &entry, const Value &number) {
        kernel.write(node.result()).store(number, entry);
      },
      {node.result()});
}

void generate_distinct_rows(Kernels &kernels, const Node &node) {
  auto op = ops::DistinctRows::read(node.args());
  Dim rows = op.x.dim(0);
  std::vector<Tensor> results = node.results();
  SortedRows sorted(kernels, 1, rows,
                    [&](Kernel &kernel, const Value &, const Value &a, const Value &b) {
                      Value order = compare_rows(kernel, op.x, a, b);
                      return select(equal_to(order, 0), a < b, order < 0);
                    });
  // For each row: the first row equal to it, the number of equal rows, and, if the row is such a
  // first row, the index of its group.
  Kernel::Scratch firsts = kernels.add_scratch(rows, DType::int32),
                  sizes = kernels.add_scratch(rows, DType::int32),
                  groups = kernels.add_scratch(rows, DType::int32);

  Kernel &finder = kernels.add("distinct_rows");
  finder.for_each(rows, [&](const Value &place) {
    Value row = sorted.at(finder, place);
    auto is_equal = [&](const Value &at) {
      return equal_to(compare_rows(finder, op.x, sorted.at(finder, at), row), 0);
    };
    Value first = bisect(finder.code.size(0), place, index_bits,
                         [&](const Value &at) { return equal_to(is_equal(at), false); });
    Value size = bisect(place, finder.code.size(rows), index_bits, is_equal) - first;
    Value is_alone = is_float(op.x.dtype()) && !op.equal_nan
                         ? holds_nan(finder, op.x, row)
                         : finder.code.number(false, DType::boolean);
    finder.write(firsts).store(row, select(is_alone, row, sorted.at(finder, first)));
    finder.write(sizes).store(row, select(is_alone, 1, size));
  });

  Kernel &counter = kernels.add("distinct_rows");
  auto row_at = [&](const Value &place) { return op.sorted ? sorted.at(counter, place) : place; };
  auto is_first = [&](const Value &place) {
    Value row = row_at(place);
    return equal_to(counter.read(firsts).load(row), row);
  };
  auto keep = [&](const Value &place, const Value &group) {
    Value row = row_at(place), size = counter.read(sizes).load(row);
    counter.write(results[0]).store(group, row);
    counter.write(results[2]).store(group, size);
    counter.write(groups).store(row, group);
  };
  compact(counter, node, rows, is_first, keep, {results[0], results[2]});

  Kernel &spreader = kernels.add("distinct_rows");
  spreader.for_each(rows, [&](const Value &row) {
    Value first = spreader.read(firsts).load(row);
    Value group = spreader.read(groups).load(first);
    spreader.write(results[1]).store(row, group);
  });
}

void generate_surviving_boxes(Kernels &kernels, const Node &node) {
  Tensor scores = ops::SurvivingBoxes::read(node.args()).scores;
  Dim length = scores.dim(2), entries = element_count(scores.shape());
  SortedRows sorted(kernels, scores.dim(0) * scores.dim(1), length, by_elements(scores, true));
  Kernel::Scratch kept = kernels.add_scratch(entries, DType::int32),
                  flags = kernels.add_scratch(entries, DType::int32);
  suppress_overlaps(kernels.add("surviving_boxes"), node, sorted, kept, flags);
  Kernel &kernel = kernels.add("surviving_boxes");
  auto keep = [&](const Value &entry, const Value &number) {
    Value start = entry - split_index(entry, length).second;
    Value position = start + sorted.at(kernel, entry);
    kernel.write(node.result()).store(number, position);
  };
  compact(kernel, node, entries,
          [&](const Value &entry) { return 0 < kernel.read(flags).load(entry); }, keep,
          {node.result()});
}

} // namespace sartor::codegen::gpu
