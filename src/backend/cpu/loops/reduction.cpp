// Sum, product, max and min over any axes. Vectors run along the contiguous axis, whether it is
// reduced or kept.
#include "backend/cpu/generators.h"

#include "backend/common/vector_math.h"
#include "backend/cpu/expression.h"
#include "backend/cpu/loops/strided.h"
#include "support/integer.h"
#include "support/shape/polynomial.h"

namespace sartor::codegen::cpu {
namespace {

// Memory is fastest along rows, so work items are wide, but there must be some for each thread.
constexpr int64_t max_tile_vectors = 64;
constexpr int64_t min_tiles = 4;
// The terms that are added to a total in a register before it is stored back to scratch.
constexpr int64_t terms_in_register = 8;
constexpr int extreme_registers = 4;

class Reduction {
public:
  Reduction(Kernel &kernel, const ops::Reduce &op)
      : kernel_(kernel), code_(kernel.code), input_(kernel, op.x, op.x.shape()), epilogue_(kernel),
        accumulate_{op.kind}, dtype_(op.x.dtype()), width_(kernel.target.lanes(dtype_)),
        // A long float32 sum loses precision, and float64 is free since the loop is memory-bound.
        total_dtype_((op.kind == ReduceKind::sum || op.kind == ReduceKind::prod) && is_float(dtype_)
                         ? DType::float64
                         : dtype_) {
    Ints kept = axis_range(0, op.x.rank());
    std::erase_if(kept, [&](int64_t axis) { return contains(op.axes, axis); });
    kept_ = merge_axes(op.x.shape(), kept, joined(input_.views(), epilogue_.views()));
    reduced_ = merge_axes(op.x.shape(), op.axes, input_.views());
    cost_ = element_count(op.x.shape()) / width_ * (input_.cost() + 4);
  }

  void generate() {
    if (choose_columns())
      reduce_columns();
    else
      reduce_rows();
  }

private:
  /// Whether to vectorise along a kept axis. If so, moves that axis to the end of `kept_`.
  bool choose_columns() {
    if (kept_.empty() || reduced_.empty()) return !kept_.empty();
    const MergedAxis &row = reduced_.back();
    auto is_dense = [&](const MergedAxis &axis) {
      auto steps_by_one = [&](const StridedView &view) { return view.strides[axis.axis] == 1; };
      auto jumps = [&](const StridedView &view) {
        return view.strides[axis.axis] != 0 && !steps_by_one(view);
      };
      return std::ranges::any_of(input_.views(), steps_by_one) &&
             std::ranges::none_of(input_.views(), jumps);
    };
    if (is_dense(kept_.back()) && kept_.back().axis > row.axis) return true;
    if (is_dense(row)) {
      auto is_near = [&](const StridedView &view) {
        return is_near_for_loads(view.strides[kept_.back().axis], width_ / 2);
      };
      return std::ranges::all_of(input_.views(), is_near);
    }
    auto dense = std::ranges::find_if(kept_, is_dense);
    if (dense == kept_.end()) return kept_.back().axis > row.axis;
    std::rotate(dense, dense + 1, kept_.end());
    return true;
  }

  Value identity() { return accumulate_.identity(code_, total_dtype_, width_); }

  Values add_term(const Values &total, const Position &position, const Lanes &lanes) {
    Value sum =
        accumulate_(total[0], splat(convert(input_.emit(position, lanes), total_dtype_), width_));
    return {lanes.mask ? select(lanes.mask, sum, total[0]) : sum};
  }

  /// Vectorises along a kept axis. Each work item computes several vectors of results.
  void reduce_columns() {
    MergedAxis columns = pop_innermost(kept_);
    int64_t length = tile_vectors(ceil_divide(columns.size, width_)) * width_;
    Dim parts = ceil_divide(columns.size, length);
    Dim terms = total_size(reduced_);
    bool is_one_pass = length == width_ || provably_at_most(terms, 2 * terms_in_register);
    Pointer saved = is_one_pass ? Pointer() : kernel_.add_scratch(length, total_dtype_);
    kernel_.for_each_tile(total_size(kept_) * parts, cost_, [&](const Value &tile) {
      auto [row, part] = split_index(tile, parts);
      Position start = Position::of(row, kept_);
      Span span = Span::part(columns, part, length);
      if (!is_one_pass) total_in_scratch(start, span, saved);
      for_each_vector(span, width_, [&](const Value &column, const Lanes &lanes) {
        Position result = start.at(columns.axis, column);
        Value total = is_one_pass ? add_terms(identity(), result, lanes, 0, code_.size(terms))
                                  : (saved + (column - span.begin)).load(width_);
        epilogue_.emit(result, lanes, convert(total, dtype_));
      });
    });
  }

  int64_t tile_vectors(const Dim &vectors) const {
    if (!vectors.is_constant()) return max_tile_vectors / min_tiles;
    Dim rows = total_size(kept_);
    int64_t count = std::max<int64_t>(vectors.value(), 1);
    int64_t parts = ceil_divide(min_tiles, rows.is_constant() && rows != 0 ? rows.value() : 1);
    return ceil_divide(count, std::max(parts, ceil_divide(count, max_tile_vectors)));
  }

  void total_in_scratch(const Position &start, const Span &span, const Pointer &saved) {
    Value terms = code_.size(total_size(reduced_));
    code_.loop(0, span.end - span.begin, width_,
               [&](const Value &index) { (saved + index).store(identity()); });
    code_.loop(0, terms, terms_in_register, [&](const Value &first) {
      Value end = min(first + terms_in_register, terms);
      for_each_vector(span, width_, [&](const Value &column, const Lanes &lanes) {
        Pointer total = saved + (column - span.begin);
        total.store(add_terms(total.load(width_), start.at(lanes.axis, column), lanes, first, end));
      });
    });
  }

  Value add_terms(const Value &total, const Position &result, const Lanes &lanes,
                  const Operand &first, const Value &end) {
    return code_.loop(first, end, 1, {total}, [&](const Value &term, const Values &carried) {
      return add_term(carried, result + Position::of(term, reduced_), lanes);
    })[0];
  }

  /// Vectorises along a reduced axis. Each work item computes one result.
  void reduce_rows() {
    MergedAxis row = pop_innermost(reduced_);
    // A maximum or a minimum may be taken in any order, and one register's latency would limit it.
    bool is_extreme = accumulate_.kind == ReduceKind::max || accumulate_.kind == ReduceKind::min;
    if (is_extreme && input_.operands().size() == 1 && row.size.is_constant() &&
        row.size % (int64_t{extreme_registers} * width_) == 0 &&
        input_.is_plain_along(row.axis, input_.operands().front()))
      width_ *= extreme_registers;
    kernel_.for_each_tile(total_size(kept_), cost_, [&](const Value &tile) {
      Position result = Position::of(tile, kept_);
      auto add_row = [&](const Value &number, const Values &total) {
        Position start = result + Position::of(number, reduced_);
        return for_each_vector(Span::whole(code_, row), width_, total,
                               [&](const Value &index, const Lanes &lanes, const Values &carried) {
                                 return add_term(carried, start.at(row.axis, index), lanes);
                               });
      };
      Values total = code_.loop(0, code_.size(total_size(reduced_)), 1, {identity()}, add_row);
      epilogue_.emit(result, {no_axis, 1}, convert(fold_lanes(total[0], accumulate_), dtype_));
    });
  }

  Kernel &kernel_;
  Code &code_;
  Expression input_;
  Epilogue epilogue_;
  Accumulator accumulate_;
  DType dtype_;
  int width_;
  DType total_dtype_;
  MergedAxes kept_, reduced_;
  Dim cost_;
};

} // namespace

void generate_reduction(Kernel &kernel, const ops::Reduce &op) { Reduction(kernel, op).generate(); }

} // namespace sartor::codegen::cpu
