// Prefix scans. A work item scans several vectors of adjacent lines together, or a single line if
// the scan is along the innermost axis.
#include "backend/cpu/generators.h"

#include "backend/common/vector_math.h"
#include "backend/cpu/expression.h"
#include "support/integer.h"

namespace sartor::codegen::cpu {
namespace {

// Memory is fastest when read in whole pages. Only costly scans gain more from smaller work items.
constexpr int64_t page_vectors = 128;
constexpr int64_t costly_tile_vectors = 16;
constexpr int max_cheap_cost = 10;

int64_t tile_vectors(const Dim &vectors, int cost) {
  int64_t limit = cost <= max_cheap_cost ? page_vectors : costly_tile_vectors;
  if (!vectors.is_constant()) return limit;
  int64_t count = std::max<int64_t>(vectors.value(), 1);
  return ceil_divide(count, ceil_divide(count, limit));
}

} // namespace

void generate_cumulative(Kernel &kernel, const ops::PrefixScan &op) {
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

  bool is_logarithmic = op.kind == ReduceKind::logsumexp;
  Accumulator accumulate{is_logarithmic ? ReduceKind::max : op.kind};
  DType total_dtype = is_float(dtype) && op.kind != ReduceKind::max && op.kind != ReduceKind::min
                          ? DType::float64
                          : dtype;
  Value size = code.size(shape[op.axis]);
  Value identity = accumulate.identity(code, total_dtype, width);
  auto advance = [&](const Position &line, const Lanes &lanes, const Value &step,
                     const Value &before) {
    Position position = line.at(op.axis, op.reverse ? size - 1 - step : step);
    Value term = splat(convert(input.emit(position, lanes), total_dtype), width);
    Value total = is_logarithmic ? log_of_exponentials(before, term) : accumulate(before, term);
    epilogue.emit(position, lanes, convert(op.exclusive ? before : total, dtype));
    return total;
  };
  auto run_in_register = [&](const Position &start, const Span &span) {
    for_each_vector(span, width, [&](const Value &column, const Lanes &lanes) {
      code.loop(0, size, 1, {identity}, [&](const Value &step, const Values &before) {
        return Values{advance(start.at(columns.axis, column), lanes, step, before[0])};
      });
    });
  };

  Dim vectors = ceil_divide(columns.size, width);
  int vector_cost = input.cost() + epilogue.cost() + (is_logarithmic ? 60 * width : 4);
  int64_t length = tile_vectors(vectors, vector_cost) * width;
  auto run_in_scratch = [&](const Position &start, const Span &span) {
    Pointer totals = kernel.add_scratch(length, total_dtype) + negated(span.begin);
    code.loop(span.begin, span.end, width,
              [&](const Value &column) { (totals + column).store(identity); });
    code.loop(0, size, 1, [&](const Value &step) {
      for_each_vector(span, width, [&](const Value &column, const Lanes &lanes) {
        Pointer total = totals + column;
        total.store(advance(start.at(columns.axis, column), lanes, step, total.load(width)));
      });
    });
  };

  Dim parts = ceil_divide(columns.size, length);
  Dim cost = total_size(rows) * vectors * shape[op.axis] * vector_cost;
  kernel.for_each_tile(total_size(rows) * parts, cost, [&](const Value &tile) {
    auto [row, part] = split_index(tile, parts);
    Position start = Position::of(row, rows);
    Span span = Span::part(columns, part, length);
    length == width ? run_in_register(start, span) : run_in_scratch(start, span);
  });
}

} // namespace sartor::codegen::cpu
