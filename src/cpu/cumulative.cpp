// Running totals. A tile is one vector of neighbouring lines, or one line along the innermost axis.
#include "cpu/generators.h"

#include "base/integer.h"
#include "cpu/expression.h"
#include "cpu/vector_math.h"

namespace sartor::cpu {
namespace {

/// log(exp(a) + exp(b)), in float64.
Value log_of_exponentials(const Value &a, const Value &b) {
  Value distance = negated(apply(Builtin::abs, a - b));
  Value ratio = vector_exp(choose(equal_to(a, b), 0, distance)); // Equal infinities differ by NaN.
  // The second term restores what the logarithm lost when the sum was rounded.
  Value sum = ratio + 1;
  Value logarithm = call_outside("log", {sum});
  Value gain = logarithm + (ratio - (sum - 1)) / sum;
  return maximum_of(a, b) + gain;
}

} // namespace

void generate_cumulative(Kernel &kernel, const ops::Cumulate &op) {
  Code &code = kernel.code;
  const Shape &shape = op.x.shape();
  DType dtype = op.x.dtype();
  Expression input(kernel, op.x, shape);
  Epilogue epilogue(kernel);
  std::vector<StridedView> views = joined(input.views(), epilogue.views());
  MergedAxes inner = merge_axes(shape, axis_range(op.axis + 1, op.x.rank()), views);
  MergedAxis columns = pop_innermost(inner);
  MergedAxes rows = joined(merge_axes(shape, axis_range(0, op.axis), views), inner);
  int width = columns.axis == no_axis ? 1 : kernel.target.lanes(dtype);

  bool is_logarithmic = op.kind == "logsumexp";
  Accumulator accumulate{is_logarithmic ? "max" : op.kind};
  DType total_dtype =
      is_float(dtype) && op.kind != "max" && op.kind != "min" ? DType::float64 : dtype;
  auto run_along = [&](const Position &line, const Lanes &lanes) {
    Value size = code.size(shape[op.axis]);
    code.loop(0, size, 1, {accumulate.identity(code, total_dtype, width)},
              [&](const Value &step, const Values &before) {
                Position position = line.at(op.axis, op.reverse ? size - 1 - step : step);
                Value term = splat(convert(input.emit(position, lanes), total_dtype), width);
                Value total = is_logarithmic ? log_of_exponentials(before[0], term)
                                             : accumulate(before[0], term);
                epilogue.emit(position, lanes, convert(op.exclusive ? before[0] : total, dtype));
                return Values{total};
              });
  };

  Dim vectors = ceil_divide(columns.size, width);
  Dim cost = total_size(rows) * vectors * shape[op.axis] *
             (input.cost() + epilogue.cost() + (is_logarithmic ? 60 * width : 4));
  kernel.for_each_tile(total_size(rows) * vectors, cost, [&](const Value &tile) {
    auto [row, vector] = split_index(tile, vectors);
    for_each_vector(Span::part(columns, vector, width), width,
                    [&](const Value &column, const Lanes &lanes) {
                      run_along(Position::of(row, rows).at(columns.axis, column), lanes);
                    });
  });
}

} // namespace sartor::cpu
