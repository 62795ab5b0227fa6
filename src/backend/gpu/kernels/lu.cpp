// LU factorisation with partial pivoting, and solving from it, in float64 where the GPU has that.
#include "backend/gpu/generators.h"

#include "backend/gpu/kernels/thread_groups.h"

namespace sartor::codegen::gpu {
namespace {

DType working_type(const Tensor &x, const Target &target) {
  return target.has("float64") ? DType::float64 : x.dtype();
}

Dim matrix_count(const Tensor &x) { return element_count(sublist(x.shape(), 0, x.rank() - 2)); }

void swap(const Memory &memory, const Value &a, const Value &b) {
  Value first = memory.load(a), second = memory.load(b);
  memory.store(a, second);
  memory.store(b, first);
}

/// Gaussian elimination of one matrix by one thread group.
struct Elimination {
  Value at(const Value &row, const Value &column) const { return start + row * order + column; }

  /// The first row with the largest magnitude, or the last row with a NaN if there is one.
  Value find_pivot(const Value &column) const {
    return code.loop(column + 1, order, 1,
                     {column, apply(Builtin::abs, a.load(at(column, column)))},
                     [&](const Value &row, const Values &best) {
                       Value size = apply(Builtin::abs, a.load(at(row, column)));
                       Value wins = best[1] < size;
                       wins = wins | is_nan(size);
                       return Values{select(wins, row, best[0]), select(wins, size, best[1])};
                     })[0];
  }

  /// Swaps in the pivot row, eliminates the column below the diagonal, and stores the multipliers
  /// there.
  void clear(const Value &column, const Value &pivot) const {
    code.barrier(true);
    thread_group.share(0, order, [&](const Value &other) {
      Value upper = at(column, other);
      swap(a, upper, at(pivot, other));
    });
    code.barrier(true);
    Value diagonal = a.load(at(column, column));
    // If the pivot is 0, the rest of the column is already zero.
    Value end = select(equal_to(diagonal, 0), 0, order);
    thread_group.share(column + 1, end, [&](const Value &row) {
      Value factor = code.careful_quotient(a.load(at(row, column)), diagonal);
      a.store(at(row, column), factor);
      code.loop(column + 1, order, 1, [&](const Value &other) {
        Value taken = factor * a.load(at(column, other)), place = at(row, other);
        a.store(place, a.load(place) - taken);
      });
    });
    code.barrier(true);
  }

  Shader &code;
  ThreadGroups &thread_group;
  Memory a;
  Value start, order;
};

} // namespace

void generate_factor_matrices(Kernels &kernels, const Node &node) {
  constexpr int threads = 64;
  Tensor x = node.operands()[0];
  Kernel &kernel = kernels.add("factor_matrices", threads);
  Shader &code = kernel.code;
  ThreadGroups thread_group(kernel, {threads, threads, true}, matrix_count(x));
  Value order = code.size(x.dim(-1)), size = order * order, start = thread_group.item * size;
  Memory a =
      kernel.write(kernels.add_scratch(element_count(x.shape()), working_type(x, kernels.target)))
          .exchanged();
  thread_group.share(start, start + size,
                     [&](const Value &i) { a.store(i, kernel.read(x).load(i)); });
  code.barrier(true);
  Elimination matrix{code, thread_group, a, start, order};
  code.loop(0, order, 1, [&](const Value &column) {
    Value pivot = matrix.find_pivot(column);
    code.when(thread_group.is_leader, [&] {
      kernel.write(node.results()[1]).store(thread_group.item * order + column, pivot);
    });
    matrix.clear(column, pivot);
  });
  thread_group.share(start, start + size,
                     [&](const Value &i) { kernel.write(node.result()).store(i, a.load(i)); });
}

// Forward and back substitution, with a thread for each column of each right-hand side.
void generate_solve_factored(Kernels &kernels, const Node &node) {
  auto op = ops::SolveFactored::read(node.args());
  Kernel &kernel = kernels.add("solve_factored");
  Shader &code = kernel.code;
  Memory b = kernel.write(
      kernels.add_scratch(element_count(op.b.shape()), working_type(op.b, kernels.target)));
  kernel.for_each(matrix_count(op.b) * op.b.dim(-1), [&](const Value &number) {
    auto [matrix, column] = split_index(number, op.b.dim(-1));
    Value order = code.size(op.lu.dim(-1)), first_row = matrix * order;
    auto at = [&](const Value &row) {
      return (first_row + row) * code.size(op.b.dim(-1)) + column;
    };
    auto factor = [&](const Value &row, const Value &other) {
      return convert(kernel.read(op.lu).load((first_row + row) * order + other), b.dtype);
    };
    auto less_known = [&](const Value &row, const Value &first, const Value &end) {
      return code.loop(first, end, 1, {b.load(at(row))},
                       [&](const Value &known, const Values &rest) {
                         Value weight = factor(row, known);
                         return Values{rest[0] - weight * b.load(at(known))};
                       })[0];
    };
    code.loop(0, order, 1, [&](const Value &row) {
      Value place = at(row);
      b.store(place, kernel.read(op.b).load(place));
    });
    code.loop(0, order, 1, [&](const Value &row) {
      Value pivot = convert(kernel.read(op.pivots).load(first_row + row), DType::int64),
            is_valid = is_within(pivot, order);
      kernel.fail_where(equal_to(is_valid, false), pivot,
                        {node.source_loc(), "the pivot {} must be 0 to {}", op.lu.dim(-1) - 1});
      Value place = at(row);
      swap(b, place, at(select(is_valid, convert(pivot, DType::int32), row)));
    });
    code.loop(0, order, 1, [&](const Value &row) {
      Value rest = less_known(row, code.size(0), row);
      b.store(at(row), rest);
    });
    code.loop(0, order, 1, [&](const Value &step) {
      Value row = order - 1 - step, rest = less_known(row, row + 1, order);
      Value solved = code.careful_quotient(rest, factor(row, row)), place = at(row);
      b.store(place, solved);
      kernel.write(node.result()).store(place, solved);
    });
  });
}

} // namespace sartor::codegen::gpu
