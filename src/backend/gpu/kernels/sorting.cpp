#include "backend/gpu/kernels/sorting.h"

#include "backend/gpu/generators.h"
#include "backend/gpu/kernels/thread_groups.h"
#include "support/dtype/element.h"
#include "support/shape/polynomial.h"

namespace sartor::codegen::gpu {
namespace {

constexpr int64_t max_selected = 16;
// A tensor of positions has fewer than 2^29 elements.
constexpr int max_passes = 28;

/// One merge pass: each entry finds its rank in the neighbouring sorted run by binary search.
void generate_merge(Kernel &kernel, const Kernel::Scratch &halves, const Dim &rows,
                    const Dim &length, int pass, const Precedes &precedes) {
  Shader &code = kernel.code;
  Memory memory = kernel.write(halves);
  // The pass number is an argument, so that all passes share one shader.
  Value number = code.size_argument(pass), width = 1 << number;
  Value entries = code.size(rows * length);
  Value source = ((number + 1) & 1) * entries, target = (number & 1) * entries;
  kernel.for_each(rows * length, [&](const Value &index) {
    auto [row, place] = split_index(index, length);
    Value start = index - place;
    auto entry = [&](const Value &at) {
      return select(equal_to(number, 0), at, memory.load(source + start + at));
    };
    Value own = entry(place), pair = place & negated(width + width);
    Value other = min(pair + (width - (place & width)), code.size(length));
    Value rank = bisect(other, min(other + width, code.size(length)), number + 1,
                        [&](const Value &at) { return precedes(kernel, row, entry(at), own); });
    Value before = (place & (width - 1)) + pair;
    memory.store(target + start + before + (rank - other), own);
  });
}

/// Top-k by repeated selection: each round finds the first entry after the previous round's.
void generate_selection(Kernels &kernels, const Node &node, const ops::OrderRows &op,
                        const Dim &rows) {
  ThreadGroupShape shape = ThreadGroupShape::for_steps(op.x.dim(-1), true, kernels.target);
  Kernel &kernel = kernels.add("order_rows", shape.threads);
  Shader &code = kernel.code;
  ThreadGroups thread_groups(kernel, shape, rows);
  Value length = code.size(op.x.dim(-1)), start = thread_groups.item * length;
  auto entry = [&](const Value &at) {
    return Values{key_of(kernel.read(op.x).load(start + at), op.descending), at};
  };
  auto precedes = [](const Values &a, const Values &b) {
    return select(equal_to(a[0], b[0]), a[1] < b[1], a[0] < b[0]);
  };
  auto first_of = [](const Value &takes_a, const Values &a, const Values &b) {
    return Values{select(takes_a, a[0], b[0]), select(takes_a, a[1], b[1])};
  };
  DType key = dtype_size(op.x.dtype()) == 8 ? DType::uint64 : DType::uint32;
  code.loop(0, code.size(op.count), 1, {code.number(0, key), code.size(-1)},
            [&](const Value &round, const Values &last) {
              Values own = code.loop(thread_groups.thread_in_group, length, shape.group_size,
                                     {code.number(-1, key), length},
                                     [&](const Value &at, const Values &best) {
                                       Values next = entry(at);
                                       Value is_later = precedes(last, next);
                                       return first_of(is_later & precedes(next, best), next, best);
                                     });
              Values best = thread_groups.combine(own, [&](const Values &a, const Values &b) {
                return first_of(precedes(a, b), a, b);
              });
              code.when(thread_groups.is_leader, [&] {
                kernel.write(node.result())
                    .store(thread_groups.item * code.size(op.count) + round, best[1]);
              });
              return best;
            });
}

} // namespace

Value key_of(const Value &element, bool descending) {
  bool is_wide = dtype_size(element.dtype) == 8;
  DType dtype = is_wide ? DType::uint64 : DType::uint32;
  int64_t top_bit = is_wide ? INT64_MIN : INT32_MIN;
  Value key;
  if (is_float(element.dtype)) {
    // Use the bits, since a GPU may compare subnormals as zeros.
    Value bits = bits_of(element), magnitude = convert(bits & ~top_bit, dtype);
    key = select(bits < 0, top_bit - magnitude, magnitude + top_bit);
  } else {
    key = convert(element, dtype) + (is_signed_integer(element.dtype) ? top_bit : 0);
  }
  if (descending) key = -1 - key;
  return is_float(element.dtype) ? select(is_nan(element), -1, key) : key;
}

Precedes by_elements(const Tensor &x, bool descending) {
  return [=](Kernel &kernel, const Value &row, const Value &a, const Value &b) {
    Value start = row * kernel.code.size(x.dim(-1));
    Value left = key_of(kernel.read(x).load(start + a), descending);
    Value right = key_of(kernel.read(x).load(start + b), descending);
    return select(equal_to(left, right), a < b, left < right);
  };
}

Value bisect(const Value &first, const Value &end, const Operand &steps,
             const std::function<Value(const Value &)> &is_before) {
  Code &code = *first.code;
  return code.loop(0, steps, 1, {first, end}, [&](const Value &, const Values &range) {
    auto halved = [&] {
      Value middle = (range[0] + range[1]) >> 1;
      Value goes_on = is_before(middle);
      return Values{select(goes_on, middle + 1, range[0]), select(goes_on, range[1], middle)};
    };
    return code.branch(range[0] < range[1], halved, [&] { return range; });
  })[0];
}

SortedRows::SortedRows(Kernels &kernels, const Dim &rows, const Dim &length,
                       const Precedes &precedes)
    : halves_(kernels.add_scratch(2 * rows * length, DType::int32)), entries_(rows * length) {
  for (int pass = 0; pass < max_passes; ++pass) {
    Dim is_needed = pass == 0 ? 1 : is_at_least(length, (1 << pass) + 1);
    if (is_needed == 0) break;
    Kernel &kernel = kernels.add("sort");
    kernel.counts_work = false;
    generate_merge(kernel, halves_, rows, length, pass, precedes);
    kernel.tiles = kernel.tiles * is_needed;
    if (pass > 0) last_half_ = last_half_ + is_needed * (pass % 2 == 1 ? 1 : -1);
  }
}

Value SortedRows::at(Kernel &kernel, const Value &index) const {
  Value half = kernel.code.size(last_half_);
  return kernel.read(halves_).load(half * kernel.code.size(entries_) + index);
}

void generate_order_rows(Kernels &kernels, const Node &node) {
  auto op = ops::OrderRows::read(node.args());
  Dim length = op.x.dim(-1), rows = element_count(sublist(op.x.shape(), 0, op.x.rank() - 1));
  if (provably_at_most(op.count, max_selected)) return generate_selection(kernels, node, op, rows);
  SortedRows sorted(kernels, rows, length, by_elements(op.x, op.descending));
  Kernel &kernel = kernels.add("order_rows");
  kernel.for_each(rows * op.count, [&](const Value &index) {
    auto [row, place] = split_index(index, op.count);
    Value position = sorted.at(kernel, row * kernel.code.size(length) + place);
    kernel.write(node.result()).store(index, position);
  });
}

} // namespace sartor::codegen::gpu
