// Prefix scans. A work item scans several vectors of adjacent lines together, or a single line if
// the scan is along the innermost axis. A few long lines are cut into blocks: one launch stores
// each block's total, and in the second a block starts from the totals before it.
#include "backend/cpu/generators.h"

#include "backend/common/vector_math.h"
#include "backend/cpu/expression.h"
#include "support/integer.h"
#include "support/shape/polynomial.h"

namespace sartor::codegen::cpu {
namespace {

// Memory is fastest in whole pages, and threads that write to one page slow each other down. Only
// costly scans gain more from smaller work items.
constexpr int64_t max_scan_vectors = 128, page_vectors = 64, costly_scan_vectors = 4;
constexpr int max_cheap_cost = 10;
constexpr int64_t wanted_scan_tiles = 64;
// Blocks read the input twice, so they are only for scans that would leave most threads idle.
constexpr int64_t max_blocked_strips = 8;
constexpr int64_t min_block_steps = 4096;

/// Whether regrouping the terms leaves the results as they are, but for a rare rounding. A block's
/// float product may overflow where no running product does, and a float64 sum of positive terms
/// could fall at a block's start.
bool may_regroup(const ops::PrefixScan &op) {
  return !is_float(op.x.dtype()) || op.kind == ReduceKind::max || op.kind == ReduceKind::min ||
         (op.kind == ReduceKind::sum && op.x.dtype() == DType::float32);
}

class Scan {
public:
  Scan(Kernel &kernel, const ops::PrefixScan &op)
      : kernel_(kernel), code_(kernel.code), op_(op), input_(kernel, op.x, op.x.shape()),
        epilogue_(kernel), dtype_(op.x.dtype()),
        total_dtype_(is_float(dtype_) && op.kind != ReduceKind::max && op.kind != ReduceKind::min
                         ? DType::float64
                         : dtype_),
        accumulate_{is_logarithmic() ? ReduceKind::max : op.kind},
        line_{op.x.dim(op.axis), op.axis}, blocks_(scan_blocks(op, kernel.target)) {
    const Shape &shape = op.x.shape();
    std::vector<StridedView> views = joined(input_.views(), epilogue_.views());
    MergedAxes inner = merge_axes(shape, axis_range(op.axis + 1, op.x.rank()), views);
    columns_ = pop_innermost(inner);
    rows_ = joined(merge_axes(shape, axis_range(0, op.axis), views), inner);
    width_ = columns_.axis == no_axis ? 1 : kernel.target.lanes(dtype_);
    length_ = tile_vectors() * width_;
    if (blocks_ != 1)
      totals_ = kernel.add_workspace(total_size(rows_) * blocks_ * is_blocked() *
                                         round_up(columns_.size, width_),
                                     total_dtype_);
  }

  void generate_block_totals() {
    for_each_item(is_blocked(), [&](const Item &item) {
      if (width_ == 1) return block_total(item, item.block).store(total_of_line(item));
      auto start = [&](const Value &) { return identity(width_); };
      auto keep = [&](const Value &column, const Value &total) {
        (block_total(item, item.block) + column).store(total);
      };
      sweep(item, start, keep);
    });
  }

  void generate() {
    for_each_item(1, [&](const Item &item) {
      sweep(item, [&](const Value &column) { return carried_into(item, column); }, nullptr);
    });
  }

private:
  struct Item {
    Value row, block;
    Position start;
    Span steps, columns;
  };

  bool is_logarithmic() const { return op_.kind == ReduceKind::logsumexp; }
  /// 1 or 0.
  Dim is_blocked() const { return Dim::min(blocks_ - 1, 1); }
  Value identity(int width) const { return accumulate_.identity(code_, total_dtype_, width); }

  int vector_cost() const {
    return input_.cost() + epilogue_.cost() + (is_logarithmic() ? 60 * width_ : 4);
  }

  int64_t tile_vectors() const {
    int64_t fewest = vector_cost() > max_cheap_cost ? costly_scan_vectors : page_vectors;
    if (!columns_.size.is_constant()) return fewest;
    int64_t count = std::max<int64_t>(ceil_divide(columns_.size.value(), width_), 1);
    Dim others = total_size(rows_) * blocks_;
    int64_t strips =
        ceil_divide(wanted_scan_tiles, others.is_constant() && others != 0 ? others.value() : 1);
    strips = std::min(strips, ceil_divide(count, fewest));
    return ceil_divide(count, std::max(strips, ceil_divide(count, max_scan_vectors)));
  }

  /// `runs` is 0 for a launch that has no work items.
  void for_each_item(const Dim &runs, const std::function<void(const Item &)> &body) {
    Dim strips = ceil_divide(columns_.size, length_);
    Dim cost = total_size(rows_) * ceil_divide(columns_.size, width_) * line_.size * vector_cost();
    Dim block_steps = round_up(ceil_divide(line_.size, blocks_), kernel_.target.lanes(dtype_));
    kernel_.for_each_tile(
        total_size(rows_) * blocks_ * strips * runs, cost, [&](const Value &tile) {
          auto [rest, strip] = split_index(tile, strips);
          auto [row, block] = split_index(rest, blocks_);
          Span steps = Span::whole(code_, line_);
          if (blocks_ != 1) {
            steps.begin = block * code_.size(block_steps);
            steps.end = min(steps.begin + code_.size(block_steps), steps.end);
          }
          body({row, block, Position::of(row, rows_), steps, Span::part(columns_, strip, length_)});
        });
  }

  Pointer block_total(const Item &item, const Value &block) const {
    return totals_ +
           (item.row * code_.size(blocks_) + block) * code_.size(round_up(columns_.size, width_));
  }

  /// The total of the blocks that the scan passes before this item's.
  Value carried_into(const Item &item, const Value &column) const {
    if (blocks_ == 1) return identity(width_);
    Value count = op_.reverse ? code_.size(blocks_ - 1) - item.block : item.block;
    return code_.loop(0, count, 1, {identity(width_)}, [&](const Value &step, const Values &total) {
      Value block = op_.reverse ? code_.size(blocks_ - 1) - step : step;
      return Values{accumulate_(total[0], (block_total(item, block) + column).load(width_))};
    })[0];
  }

  Value term_at(const Position &position, const Lanes &lanes) const {
    return splat(convert(input_.emit(position, lanes), total_dtype_), lanes.width);
  }

  /// The total of one block of a single line, with vectors along the line.
  Value total_of_line(const Item &item) const {
    int width = kernel_.target.lanes(dtype_);
    auto add = [&](const Value &step, const Lanes &lanes, const Values &before) {
      Value total = accumulate_(before[0], term_at(item.start.at(op_.axis, step), lanes));
      return Values{lanes.mask ? select(lanes.mask, total, before[0]) : total};
    };
    return fold_lanes(for_each_vector(item.steps, width, {identity(width)}, add)[0], accumulate_);
  }

  /// Goes through the item's steps, from the totals that `initial` gives. With `keep`, it passes
  /// the final totals to that, and stores no results.
  void sweep(const Item &item, const std::function<Value(const Value &column)> &initial,
             const std::function<void(const Value &column, const Value &total)> &keep) {
    const Span &steps = item.steps, &columns = item.columns;
    auto advance = [&](const Value &column, const Lanes &lanes, const Value &step,
                       const Value &before) {
      Value index = op_.reverse ? steps.begin + (steps.end - 1) - step : step;
      Position position = item.start.at(columns_.axis, column).at(op_.axis, index);
      Value term = term_at(position, lanes);
      Value total =
          is_logarithmic() ? log_of_exponentials(before, term) : accumulate_(before, term);
      if (!keep) epilogue_.emit(position, lanes, convert(op_.exclusive ? before : total, dtype_));
      return total;
    };
    if (length_ == width_)
      return for_each_vector(columns, width_, [&](const Value &column, const Lanes &lanes) {
        Values total = code_.loop(steps.begin, steps.end, 1, {initial(column)},
                                  [&](const Value &step, const Values &before) {
                                    return Values{advance(column, lanes, step, before[0])};
                                  });
        if (keep) keep(column, total[0]);
      });

    Pointer totals = kernel_.add_scratch(length_, total_dtype_) + negated(columns.begin);
    code_.loop(columns.begin, columns.end, width_,
               [&](const Value &column) { (totals + column).store(initial(column)); });
    code_.loop(steps.begin, steps.end, 1, [&](const Value &step) {
      for_each_vector(columns, width_, [&](const Value &column, const Lanes &lanes) {
        Pointer total = totals + column;
        total.store(advance(column, lanes, step, total.load(width_)));
      });
    });
    if (keep)
      code_.loop(columns.begin, columns.end, width_,
                 [&](const Value &column) { keep(column, (totals + column).load(width_)); });
  }

  Kernel &kernel_;
  Code &code_;
  const ops::PrefixScan &op_;
  Expression input_;
  Epilogue epilogue_;
  DType dtype_, total_dtype_;
  Accumulator accumulate_;
  MergedAxis line_, columns_;
  MergedAxes rows_;
  Dim blocks_;
  /// The columns of one vector, and of one work item.
  int width_ = 1;
  int64_t length_ = 1;
  Pointer totals_;
};

} // namespace

Dim scan_blocks(const ops::PrefixScan &op, const Target &target) {
  const Shape &shape = op.x.shape();
  Dim most = shape[op.axis] / min_block_steps;
  if (!may_regroup(op) || provably_at_most(most, 1)) return 1;
  Dim columns = element_count(sublist(shape, op.axis + 1, op.x.rank()));
  Dim strips = Dim::max(element_count(sublist(shape, 0, op.axis)) *
                            ceil_divide(columns, page_vectors * target.lanes(op.x.dtype())),
                        1);
  Dim wanted = Dim::min(max_blocked_strips / strips, 1) * (2 * wanted_scan_tiles / strips);
  return Dim::max(Dim::min(most, wanted), 1);
}

void generate_block_totals(Kernel &kernel, const ops::PrefixScan &op) {
  Scan(kernel, op).generate_block_totals();
}

void generate_cumulative(Kernel &kernel, const ops::PrefixScan &op) { Scan(kernel, op).generate(); }

} // namespace sartor::codegen::cpu
