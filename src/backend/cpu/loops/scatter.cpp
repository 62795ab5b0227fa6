// Scatters updates into a result that already holds the data. A work item owns whole lines along
// the scatter axis and applies their updates in order, so repeated indices need no atomics.
#include "backend/cpu/generators.h"

#include "backend/common/vector_math.h"
#include "backend/cpu/expression.h"
#include "backend/cpu/loops/lookup.h"
#include "support/integer.h"

namespace sartor::codegen::cpu {
namespace {

constexpr int64_t tile_columns = 256;

class Scatter {
public:
  Scatter(Kernel &kernel, const ops::ScatterUpdate &op)
      : kernel_(kernel), code_(kernel.code), op_(op), shape_(op.updates.shape()),
        indices_(kernel, op.indices, shape_), updates_(kernel, op.updates, shape_),
        output_(kernel.output()) {}

  void generate() {
    std::vector<StridedView> views =
        joined(indices_.views(), updates_.views(), std::vector{output_.view});
    MergedAxes inner = merge_axes(shape_, axis_range(op_.axis + 1, op_.x.rank()), views);
    MergedAxis columns = pop_innermost(inner);
    MergedAxes rows = joined(merge_axes(shape_, axis_range(0, op_.axis), views), inner);
    Dim parts = ceil_divide(columns.size, tile_columns);
    bool shares_index =
        columns.axis != no_axis &&
        element_count(sublist(op_.indices.shape(), op_.axis + 1, op_.x.rank())) == 1;
    int width = shares_index ? kernel_.target.lanes(op_.x.dtype()) : 1;
    Dim cost = element_count(shape_) / width * (indices_.cost() + updates_.cost() + 6);

    kernel_.for_each_tile(total_size(rows) * parts, cost, [&](const Value &tile) {
      auto [row, part] = split_index(tile, parts);
      Position start = Position::of(row, rows);
      Span span = Span::part(columns, part, tile_columns);
      code_.loop(0, code_.size(shape_[op_.axis]), 1, [&](const Value &step) {
        if (shares_index)
          update_vectors(start, step, span, width);
        else
          code_.loop(span.begin, span.end, 1, [&](const Value &column) {
            update_element(start.at(columns.axis, column), step);
          });
      });
    });
  }

private:
  /// The index at `source`, wrapped if negative. One out of range is reported, and replaced by 0.
  Value index_at(const Position &source) {
    Value given = convert(indices_.emit(source, {no_axis, 1}), DType::int64);
    return checked_index(kernel_, fold_lanes(given, nullptr), kernel_.region.root->source_loc(),
                         op_.x.dim(op_.axis));
  }

  void update(const Position &source, const Position &target, const Lanes &lanes) {
    Value value = updates_.emit(source, lanes);
    if (op_.kind != ReduceKind::set)
      value = Accumulator{op_.kind}(load(output_, target, lanes), value);
    store(output_, target, lanes, value);
  }

  void update_element(const Position &line, const Value &step) {
    Position source = line.at(op_.axis, step);
    update(source, line.at(op_.axis, index_at(source)), {no_axis, 1});
  }

  void update_vectors(const Position &start, const Value &step, const Span &span, int width) {
    Position source = start.at(op_.axis, step);
    Position target = start.at(op_.axis, index_at(source));
    for_each_vector(span, width, [&](const Value &column, const Lanes &lanes) {
      update(source.at(lanes.axis, column), target.at(lanes.axis, column), lanes);
    });
  }

  Kernel &kernel_;
  Code &code_;
  const ops::ScatterUpdate &op_;
  Shape shape_;
  Expression indices_, updates_;
  Access output_;
};

} // namespace

void generate_scatter(Kernel &kernel, const ops::ScatterUpdate &op) {
  Scatter(kernel, op).generate();
}

} // namespace sartor::codegen::cpu
