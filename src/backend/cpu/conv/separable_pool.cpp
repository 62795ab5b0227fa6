// Pooling one axis at a time, for large windows and for images of one channel. For each output row,
// the input rows of its windows are first combined into one line in scratch memory, which also
// holds the padding. Windows then slide along that line, over runs of taps that they share.
//
// Vectors hold channels, or pixels where there is only one channel.
#include "backend/cpu/generators.h"

#include "backend/common/vector_math.h"
#include "backend/cpu/conv/window_taps.h"
#include "backend/cpu/expression.h"
#include "support/integer.h"

namespace sartor::codegen::cpu {
namespace {

// With no more taps, a vector of channels is faster in the register tiles of depthwise.cpp.
constexpr int64_t max_direct_pool_taps = 9;
// The elements of all lines of one work item, unless the windows are very wide.
constexpr int64_t pool_tile_elements = 2048;
constexpr int64_t max_line_elements = 1 << 18;
constexpr int64_t max_unrolled_line_taps = 16;

/// The number of taps in a run, or 1 if runs would save nothing. A run is combined once for each
/// column of the line, and each load of a window costs `load_cost`.
int64_t best_run(const WindowAxis &window, int64_t load_cost) {
  constexpr int64_t pass_cost = 2;
  int64_t best = 1, least = window.kernel * load_cost;
  for (int64_t run = 2; run <= window.kernel; ++run) {
    int64_t cost =
        (run + pass_cost) * window.stride + (window.kernel / run + window.kernel % run) * load_cost;
    if (cost < least) best = run, least = cost;
  }
  return best;
}

class SeparablePool {
public:
  SeparablePool(Kernel &kernel, const Node &node)
      : kernel_(kernel), code_(kernel.code), shape_(node.result().shape()),
        axes_(window_axes(node)), last_(axes_.back()), data_(kernel.read(node.operands()[0])),
        epilogue_(kernel), accumulate_{ops::Pool::read(node.args()).kind},
        dtype_(node.result().dtype()), lanes_(kernel.target.lanes(dtype_)),
        pixel_axis_(std::ssize(axes_)), is_planar_(shape_.back() == 1),
        block_(lanes_ * block_registers()), entry_(is_planar_ ? 1 : block_),
        run_(best_run(last_, is_planar_ ? last_.stride : 1)) {
    for (int64_t axis = 0; axis < pixel_axis_; ++axis) rows_.push_back({shape_[axis], axis});
    // A segment is at least as long as its overlap with the next.
    int64_t columns = std::max(pool_tile_elements * (is_planar_ ? 1 : 2) / entry_, last_.span());
    segment_ = ceil_divide(columns, last_.stride);
    if (last_.output.is_constant())
      segment_ = ceil_divide(last_.output.value(), ceil_divide(last_.output.value(), segment_));
    if (is_planar_) segment_ = round_up(segment_, lanes_);
    int64_t used = ((segment_ - 1) * last_.stride + last_.span()) * entry_;
    // A planar line starts and ends on whole blocks.
    pitch_ = is_planar_ ? round_up(used, block_) + 2 * int64_t{block_} : used;
    tile_rows_ = std::max<int64_t>(pool_tile_elements / used, 1);
  }

  void generate() {
    lines_ = kernel_.add_scratch(tile_rows_ * pitch_, dtype_);
    if (run_ > 1) runs_ = kernel_.add_scratch(tile_rows_ * pitch_, dtype_);
    Dim segments = ceil_divide(last_.output, segment_);
    Dim blocks = ceil_divide(shape_.back(), block_);
    Dim row_tiles = ceil_divide(total_size(rows_), tile_rows_);
    kernel_.for_each_tile(row_tiles * segments * blocks, cost(), [&](const Value &tile) {
      auto [rest, block] = split_index(tile, blocks);
      auto [row_tile, segment] = split_index(rest, segments);
      pixels_ = Span::part({last_.output, pixel_axis_}, segment, segment_);
      channels_ = Span::part({shape_.back(), pixel_axis_ + 1}, block, block_);
      first_column_ = pixels_.begin * last_.stride - code_.size(last_.before);
      end_column_ = first_column_ + (pixels_.end - pixels_.begin - 1) * last_.stride + last_.span();
      origin_ = is_planar_ ? first_column_ & -block_ : first_column_;
      // Each pass takes all rows, since loads that straddle recent stores would wait for them.
      Value first_row = row_tile * tile_rows_;
      Value rows = min(code_.size(total_size(rows_)) - first_row, tile_rows_);
      code_.loop(0, rows, 1, [&](const Value &row) { fill_line(row, first_row + row); });
      if (run_ > 1) code_.loop(0, rows, 1, [&](const Value &row) { combine_runs(row); });
      code_.loop(0, rows, 1, [&](const Value &row) { slide(row, first_row + row); });
    });
  }

private:
  /// Several registers hide the latency of combining rows.
  int block_registers() const {
    const Dim &size = is_planar_ ? last_.input : shape_.back();
    if (data_.view.strides[is_planar_ ? pixel_axis_ : pixel_axis_ + 1] != 1) return 1;
    if (!size.is_constant() || size.value() > 2 * int64_t{lanes_}) return 4;
    return size.value() > lanes_ ? 2 : 1;
  }

  Dim cost() const {
    Dim loads = last_.stride;
    for (int64_t axis = 0; axis + 1 < pixel_axis_; ++axis) loads = loads * axes_[axis].kernel;
    return element_count(shape_) / lanes_ * (loads + run_ + last_.kernel / run_ + epilogue_.cost());
  }

  Value identity(int width) const { return accumulate_.identity(code_, dtype_, width); }

  /// The place of an input column in a line of `buffer`.
  Pointer place(const Pointer &buffer, const Value &line, const Value &column) const {
    return buffer + (line * pitch_ + (column - origin_) * entry_);
  }

  /// The input rows that the windows of one output row cover along an axis.
  struct RowRange {
    Value window_start, begin, end;
  };

  void fill_line(const Value &line, const Value &row) {
    Position output = Position::of(row, rows_);
    auto index_of = [&](int64_t axis) {
      return std::ranges::find(output.indices, axis, &std::pair<int64_t, Value>::first)->second;
    };
    std::vector<RowRange> ranges;
    for (int64_t axis = 1; axis < pixel_axis_; ++axis) {
      const WindowAxis &window = axes_[axis - 1];
      Value start = index_of(axis) * window.stride - code_.size(window.before);
      auto [begin, end] = taps_inside(window, start);
      ranges.push_back({start, begin, end});
    }
    Position image = Position().at(0, index_of(0));
    auto fill = [&](const Value &column, const Position &input, const Lanes &lanes) {
      Value total = combine_rows(ranges, 1, input.at(pixel_axis_, column), lanes, identity(block_));
      place(lines_, line, column)
          .store(lanes.mask && is_planar_ ? select(lanes.mask, total, identity(block_)) : total);
    };
    if (last_.is_padded()) pad_line(line);
    Value begin = max(origin_, 0);
    Value reached = is_planar_ ? (end_column_ + (block_ - 1)) & -block_ : end_column_;
    Value end = min(reached, code_.size(last_.input));
    if (is_planar_)
      return code_.when(begin < end, [&] {
        for_each_vector(
            {{last_.input, pixel_axis_}, begin, end}, block_,
            [&](const Value &column, const Lanes &lanes) { fill(column, image, lanes); });
      });
    for_each_vector(channels_, block_, [&](const Value &channel, const Lanes &lanes) {
      code_.loop(begin, end, 1,
                 [&](const Value &column) { fill(column, image.at(lanes.axis, channel), lanes); });
    });
  }

  void pad_line(const Value &line) {
    int step = is_planar_ ? lanes_ : 1;
    auto pad = [&](const Value &column) {
      place(lines_, line, column).store(identity(is_planar_ ? lanes_ : block_));
    };
    code_.loop(first_column_ & -step, min(end_column_, 0), step, pad);
    Dim after_data = is_planar_ ? round_up(last_.input, block_) : last_.input;
    code_.loop(max(origin_, code_.size(after_data)), end_column_, step, pad);
  }

  Value combine_rows(const std::vector<RowRange> &ranges, int64_t axis, const Position &input,
                     const Lanes &lanes, const Value &total) {
    if (axis == pixel_axis_) return accumulate_(total, splat(load(data_, input, lanes), block_));
    const RowRange &range = ranges[axis - 1];
    return code_.loop(
        range.begin, range.end, 1, {total}, [&](const Value &tap, const Values &so_far) {
          Value index = range.window_start + tap * axes_[axis - 1].dilation;
          return Values{combine_rows(ranges, axis + 1, input.at(axis, index), lanes, so_far[0])};
        })[0];
  }

  /// Combines `count` vectors of a line, each `taps` after the one before. `stride` is that of the
  /// lanes.
  Value combine_taps(const Pointer &first, int64_t count, int64_t taps, int64_t stride) const {
    auto term = [&](const Value &number) {
      return load_lanes(first + number * (taps * last_.dilation * entry_), stride,
                        {pixel_axis_, lanes_});
    };
    Value total = term(code_.size(0));
    if (count > max_unrolled_line_taps)
      return code_.loop(1, count, 1, {total}, [&](const Value &number, const Values &so_far) {
        return Values{accumulate_(so_far[0], term(number))};
      })[0];
    for (int64_t i = 1; i < count; ++i) total = accumulate_(total, term(code_.size(i)));
    return total;
  }

  void combine_runs(const Value &line) {
    Pointer source = place(lines_, line, first_column_), target = place(runs_, line, first_column_);
    Value columns = end_column_ - first_column_ - (run_ - 1) * last_.dilation;
    code_.loop(0, columns * entry_, lanes_, [&](const Value &offset) {
      (target + offset).store(combine_taps(source + offset, run_, 1, 1));
    });
  }

  void slide(const Value &line, const Value &row) {
    Position output = Position::of(row, rows_);
    auto emit = [&](const Value &pixel, const Value &channel, const Lanes &lanes) {
      Value column = first_column_ + (pixel - pixels_.begin) * last_.stride;
      auto from = [&](const Pointer &buffer, int64_t tap) {
        return place(buffer, line, column + tap * last_.dilation) + (channel - channels_.begin);
      };
      int64_t stride = is_planar_ ? last_.stride : 1, left_over = last_.kernel % run_;
      Value total =
          combine_taps(from(run_ > 1 ? runs_ : lines_, 0), last_.kernel / run_, run_, stride);
      if (left_over > 0)
        total = accumulate_(
            total, combine_taps(from(lines_, last_.kernel - left_over), left_over, 1, stride));
      epilogue_.emit(output.at(pixel_axis_, pixel).at(pixel_axis_ + 1, channel), lanes, total);
    };
    if (is_planar_)
      return for_each_vector(pixels_, lanes_, [&](const Value &pixel, const Lanes &lanes) {
        emit(pixel, channels_.begin, lanes);
      });
    code_.loop(pixels_.begin, pixels_.end, 1, [&](const Value &pixel) {
      for_each_vector(channels_, lanes_, std::bind_front(emit, pixel));
    });
  }

  Kernel &kernel_;
  Code &code_;
  Shape shape_;
  std::vector<WindowAxis> axes_;
  WindowAxis last_;
  Access data_;
  Epilogue epilogue_;
  Accumulator accumulate_;
  DType dtype_;
  int lanes_;
  int64_t pixel_axis_;
  bool is_planar_;
  /// The lanes that are loaded from an input row at once, and the elements of a line's column.
  int block_, entry_;
  int64_t run_;
  MergedAxes rows_;
  /// A work item's output pixels in each row, its rows, and the elements from one line to the next.
  int64_t segment_ = 0, tile_rows_ = 0, pitch_ = 0;
  Pointer lines_, runs_;
  /// The work item that is being emitted. Its lines start at the input column `origin_`.
  Span pixels_, channels_;
  Value first_column_, end_column_, origin_;
};

} // namespace

bool is_separable_pool(const Node &node, const Target &target) {
  auto op = node.as<ops::Pool>();
  if (!op) return false;
  WindowAxis last = window_axes(node).back();
  // A line grows with the window in one layout, and with the stride in the other too.
  int64_t limit = max_line_elements / target.lanes(op->x.dtype());
  if (op->x.dim(-1) == 1) return last.span() <= max_line_elements && last.stride <= limit;
  return last.span() <= limit && last.stride <= last.kernel &&
         element_count(op->kernel) > max_direct_pool_taps;
}

void generate_separable_pool(Kernel &kernel, const Node &node) {
  SeparablePool(kernel, node).generate();
}

} // namespace sartor::codegen::cpu
