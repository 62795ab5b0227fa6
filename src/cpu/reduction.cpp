// Sum, product, max and min over any axes. Vectors run along the innermost axis, reduced or not.
#include "cpu/generators.h"

#include "base/integer.h"
#include "cpu/expression.h"
#include "cpu/vector_math.h"

namespace sartor::cpu {
namespace {

class Reduction {
public:
  Reduction(Kernel &kernel, const ops::Reduce &op)
      : kernel_(kernel), code_(kernel.code), input_(kernel, op.x, op.x.shape()), epilogue_(kernel),
        accumulate_{op.kind}, dtype_(op.x.dtype()), width_(kernel.target.lanes(dtype_)),
        // A float32 sum loses digits as it grows long, and the loop waits for memory anyway.
        total_dtype_((op.kind == "sum" || op.kind == "prod") && is_float(dtype_) ? DType::float64
                                                                                 : dtype_) {
    Ints kept = axis_range(0, op.x.rank());
    std::erase_if(kept, [&](int64_t axis) { return contains(op.axes, axis); });
    kept_ = merge_axes(op.x.shape(), kept, joined(input_.views(), epilogue_.views()));
    reduced_ = merge_axes(op.x.shape(), op.axes, input_.views());
    cost_ = element_count(op.x.shape()) / width_ * (input_.cost() + 4);
  }

  void generate() {
    bool keeps_innermost =
        !kept_.empty() && (reduced_.empty() || kept_.back().axis > reduced_.back().axis);
    if (keeps_innermost)
      reduce_columns();
    else
      reduce_rows();
  }

private:
  Value identity() { return accumulate_.identity(code_, total_dtype_, width_); }

  Values add_term(const Values &total, const Position &position, const Lanes &lanes) {
    Value sum =
        accumulate_(total[0], splat(convert(input_.emit(position, lanes), total_dtype_), width_));
    return {lanes.mask ? choose(lanes.mask, sum, total[0]) : sum};
  }

  /// Each tile is one vector of results.
  void reduce_columns() {
    MergedAxis columns = pop_innermost(kept_);
    Dim vectors = ceil_divide(columns.size, width_);
    kernel_.for_each_tile(total_size(kept_) * vectors, cost_, [&](const Value &tile) {
      auto [row, vector] = split_index(tile, vectors);
      for_each_vector(Span::part(columns, vector, width_), width_,
                      [&](const Value &column, const Lanes &lanes) {
                        Position result = Position::of(row, kept_).at(columns.axis, column);
                        Values total =
                            code_.loop(0, code_.size(total_size(reduced_)), 1, {identity()},
                                       [&](const Value &term, const Values &carried) {
                                         return add_term(
                                             carried, result + Position::of(term, reduced_), lanes);
                                       });
                        epilogue_.emit(result, lanes, convert(total[0], dtype_));
                      });
    });
  }

  /// Each tile is one result.
  void reduce_rows() {
    MergedAxis row = pop_innermost(reduced_);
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

} // namespace sartor::cpu
