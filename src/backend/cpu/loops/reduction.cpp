// Sum, product, max and min over any axes. Vectors run along the contiguous axis, whether it is
// reduced or kept. Where few results have many terms, the terms are split into parts: one launch
// stores each part's total, and a second merges them. The parts depend only on shapes.
#include "backend/cpu/generators.h"

#include "backend/common/vector_math.h"
#include "backend/cpu/expression.h"
#include "backend/cpu/loops/strided.h"
#include "support/integer.h"
#include "support/shape/polynomial.h"

namespace sartor::codegen::cpu {
namespace {

// Memory is fastest along rows, so work items are wide, but there must be some for each thread.
constexpr int64_t min_tile_vectors = 4, max_tile_vectors = 64;
constexpr int64_t min_tiles = 4, max_narrowed_tiles = 64, max_split_tiles = 127;
constexpr int64_t min_tile_cycles = 2048;
// The fewest terms of a part, in rows if vectors run along a kept axis, and otherwise in elements.
constexpr int64_t part_rows = 128, part_elements = 8192;
// The terms that are added to a total in a register before it is stored back to scratch.
constexpr int64_t terms_in_register = 8;
// Bounds the instructions of a loop that works on several registers at once.
constexpr int max_unrolled_term_cost = 128;
constexpr int64_t min_unrolled_elements = 1 << 14;

class Reduction {
public:
  Reduction(Kernel &kernel, const ops::Reduce &op)
      : kernel_(kernel), code_(kernel.code), input_(kernel, op.x, op.x.shape()), epilogue_(kernel),
        accumulate_{op.kind}, dtype_(op.x.dtype()), lanes_(kernel.target.lanes(dtype_)),
        // A long float32 sum loses precision, and float64 is free since the loop is memory-bound.
        total_dtype_((op.kind == ReduceKind::sum || op.kind == ReduceKind::prod) && is_float(dtype_)
                         ? DType::float64
                         : dtype_) {
    Ints kept = axis_range(0, op.x.rank());
    std::erase_if(kept, [&](int64_t axis) { return contains(op.axes, axis); });
    kept_ = merge_axes(op.x.shape(), kept, joined(input_.views(), epilogue_.views()));
    reduced_ = merge_axes(op.x.shape(), op.axes, input_.views());
    terms_ = total_size(reduced_);
    by_columns_ = choose_columns();
    vectorized_ = pop_innermost(by_columns_ ? kept_ : reduced_);
    Dim elements = element_count(op.x.shape());
    cost_ = elements / vectorized_lanes() * (input_.cost() + 4);
    width_ = lanes_ * (provably_at_most(elements, min_unrolled_elements) ? 1 : registers());
    split_terms();
  }

  bool may_split() const { return parts_ != 1; }

  void generate() { by_columns_ ? reduce_columns() : reduce_rows(); }

  void generate_merging() {
    MergedAxis columns = by_columns_ ? vectorized_ : MergedAxis{1, no_axis};
    int width = by_columns_ ? lanes_ : 1;
    Dim vectors = ceil_divide(columns.size, width);
    Dim tiles = total_size(kept_) * vectors * Dim::min(parts_ - 1, 1);
    kernel_.for_each_tile(tiles, tiles * (parts_ * 4 + epilogue_.cost()), [&](const Value &tile) {
      auto [row, vector] = split_index(tile, vectors);
      auto merge = [&](const Value &column, const Lanes &lanes) {
        auto add_part = [&](const Value &part, const Values &total) {
          return Values{accumulate_(total[0], (partial_total(row, part) + column).load(width))};
        };
        Value total = code_.loop(0, code_.size(parts_), 1, {identity(width)}, add_part)[0];
        epilogue_.emit(Position::of(row, kept_).at(columns.axis, column), lanes,
                       convert(total, dtype_));
      };
      for_each_vector(Span::part(columns, vector, width), width, merge);
    });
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
        return is_near_for_loads(view.strides[kept_.back().axis], lanes_ / 2);
      };
      return std::ranges::all_of(input_.views(), is_near);
    }
    auto dense = std::ranges::find_if(kept_, is_dense);
    if (dense == kept_.end()) return kept_.back().axis > row.axis;
    std::rotate(dense, dense + 1, kept_.end());
    return true;
  }

  /// The lanes that hold elements, which are fewer than a vector's on a short axis.
  int64_t vectorized_lanes() const {
    const Dim &size = vectorized_.size;
    return size.is_constant() ? std::clamp<int64_t>(size.value(), 1, lanes_) : lanes_;
  }

  /// How many registers of terms each iteration takes. Several hide the latency of the total, and
  /// share the work on scalars, such as checking an index.
  int registers() const {
    if (!input_.loads_plainly_along(vectorized_.axis) ||
        (by_columns_ && !epilogue_.is_plain_along(vectorized_.axis)))
      return 1;
    int cost = input_.cost() + (by_columns_ ? epilogue_.cost() : 0);
    // A total in float64 already takes two registers, which must be folded at the end of each row.
    for (int count = !by_columns_ && total_dtype_ != dtype_ ? 2 : 4; count > 1; count /= 2) {
      int64_t width = int64_t{count} * lanes_;
      bool fills = vectorized_.size % width == 0 || provably_at_most(6 * width, vectorized_.size);
      if (fills && count * cost <= max_unrolled_term_cost) return count;
    }
    return 1;
  }

  void split_terms() {
    Dim most = terms_ / (by_columns_ ? part_rows : part_elements);
    if (provably_at_most(most, 1)) return;
    Dim tiles = total_size(kept_);
    if (by_columns_) tiles = tiles * ceil_divide(vectorized_.size, max_tile_vectors * lanes_);
    most = Dim::min(most, cost_ / min_tile_cycles / Dim::max(tiles, 1));
    parts_ = Dim::max(Dim::min(most, max_split_tiles / Dim::max(tiles, 1)), 1);
    if (!may_split()) return;
    Dim totals = total_size(kept_) * parts_ * Dim::min(parts_ - 1, 1);
    partials_ = kernel_.add_workspace(totals * partial_size(), total_dtype_);
  }

  Dim partial_size() const { return by_columns_ ? round_up(vectorized_.size, width_) : 1; }

  Pointer partial_total(const Value &row, const Value &part) const {
    return partials_ + (row * code_.size(parts_) + part) * code_.size(partial_size());
  }

  /// The range of `count` items that a part takes.
  std::pair<Value, Value> share_of(const Value &part, const Dim &count) const {
    if (!may_split()) return {code_.size(0), code_.size(count)};
    auto start_of = [&](const Value &number) {
      return split_index(number * code_.size(count), parts_).first;
    };
    Value begin = start_of(part);
    return {begin, start_of(part + 1)};
  }

  Value is_split() const { return 1 < code_.size(parts_); }

  Value identity(int width) const { return accumulate_.identity(code_, total_dtype_, width); }

  Values add_term(const Values &total, const Position &position, const Lanes &lanes) {
    Value sum =
        accumulate_(total[0], splat(convert(input_.emit(position, lanes), total_dtype_), width_));
    // Only lanes that are folded together need the mask.
    return {lanes.mask && !by_columns_ ? select(lanes.mask, sum, total[0]) : sum};
  }

  /// Vectorises along a kept axis. Each work item computes several vectors of results.
  void reduce_columns() {
    const MergedAxis &columns = vectorized_;
    int64_t length = round_up(tile_vectors() * lanes_, width_);
    Dim strips = ceil_divide(columns.size, length);
    bool is_one_pass = length == width_ || provably_at_most(terms_, 2 * terms_in_register);
    Pointer saved = is_one_pass ? Pointer() : kernel_.add_scratch(length, total_dtype_);
    kernel_.for_each_tile(total_size(kept_) * parts_ * strips, cost_, [&](const Value &tile) {
      auto [rest, strip] = split_index(tile, strips);
      auto [row, part] = split_index(rest, parts_);
      auto [first, end] = share_of(part, terms_);
      Position start = Position::of(row, kept_);
      Span span = Span::part(columns, strip, length);
      if (!is_one_pass) total_in_scratch(start, span, first, end, saved);
      for_each_vector(span, width_, [&](const Value &column, const Lanes &lanes) {
        Position result = start.at(columns.axis, column);
        Value total = is_one_pass ? add_terms(identity(width_), result, lanes, first, end)
                                  : (saved + (column - span.begin)).load(width_);
        code_.when(
            is_split(), [&] { (partial_total(row, part) + column).store(total); },
            [&] { epilogue_.emit(result, lanes, convert(total, dtype_)); });
      });
    });
  }

  int64_t tile_vectors() const {
    if (!vectorized_.size.is_constant()) return max_tile_vectors / min_tiles;
    int64_t count = std::max<int64_t>(ceil_divide(vectorized_.size.value(), lanes_), 1);
    int64_t wanted = cost_.is_constant() ? cost_.value() / min_tile_cycles : 0;
    Dim rows = total_size(kept_) * parts_;
    int64_t strips = ceil_divide(std::clamp(wanted, min_tiles, max_narrowed_tiles),
                                 rows.is_constant() && rows != 0 ? rows.value() : 1);
    strips = std::min(strips, ceil_divide(count, min_tile_vectors));
    return ceil_divide(count, std::max(strips, ceil_divide(count, max_tile_vectors)));
  }

  void total_in_scratch(const Position &start, const Span &span, const Value &first_term,
                        const Value &end_term, const Pointer &saved) {
    code_.loop(0, span.end - span.begin, width_,
               [&](const Value &index) { (saved + index).store(identity(width_)); });
    code_.loop(first_term, end_term, terms_in_register, [&](const Value &first) {
      Value end = min(first + terms_in_register, end_term);
      for_each_vector(span, width_, [&](const Value &column, const Lanes &lanes) {
        Pointer total = saved + (column - span.begin);
        total.store(add_terms(total.load(width_), start.at(lanes.axis, column), lanes, first, end));
      });
    });
  }

  Value add_terms(const Value &total, const Position &result, const Lanes &lanes,
                  const Value &first, const Value &end) {
    return code_.loop(first, end, 1, {total}, [&](const Value &term, const Values &carried) {
      return add_term(carried, result + Position::of(term, reduced_), lanes);
    })[0];
  }

  /// Vectorises along a reduced axis. Each work item computes one result, or one part of it.
  void reduce_rows() {
    const MergedAxis &row = vectorized_;
    Dim segments = may_split() ? ceil_divide(row.size, part_elements) : 1;
    kernel_.for_each_tile(total_size(kept_) * parts_, cost_, [&](const Value &tile) {
      auto [number, part] = split_index(tile, parts_);
      Position result = Position::of(number, kept_);
      auto add_segment = [&](const Value &item, const Values &total) {
        auto [row_number, segment] = split_index(item, segments);
        Position start = result + Position::of(row_number, reduced_);
        Span span = may_split() ? Span::part(row, segment, part_elements) : Span::whole(code_, row);
        return for_each_vector(span, width_, total,
                               [&](const Value &index, const Lanes &lanes, const Values &carried) {
                                 return add_term(carried, start.at(row.axis, index), lanes);
                               });
      };
      auto [first, end] = share_of(part, total_size(reduced_) * segments);
      Value total =
          fold_lanes(code_.loop(first, end, 1, {identity(width_)}, add_segment)[0], accumulate_);
      code_.when(
          is_split(), [&] { partial_total(number, part).store(total); },
          [&] { epilogue_.emit(result, {no_axis, 1}, convert(total, dtype_)); });
    });
  }

  Kernel &kernel_;
  Code &code_;
  Expression input_;
  Epilogue epilogue_;
  Accumulator accumulate_;
  DType dtype_;
  /// The lanes of one register, and of all that an iteration takes.
  int lanes_, width_ = 0;
  DType total_dtype_;
  bool by_columns_ = false;
  /// Neither list has the `vectorized_` axis.
  MergedAxes kept_, reduced_;
  MergedAxis vectorized_;
  /// The terms of each result, and the parts into which they are split.
  Dim terms_, parts_ = 1;
  Pointer partials_;
  Dim cost_;
};

} // namespace

bool generate_reduction(Kernel &kernel, const ops::Reduce &op) {
  Reduction reduction(kernel, op);
  reduction.generate();
  return reduction.may_split();
}

void generate_reduction_merging(Kernel &kernel, const ops::Reduce &op) {
  Reduction(kernel, op).generate_merging();
}

} // namespace sartor::codegen::cpu
