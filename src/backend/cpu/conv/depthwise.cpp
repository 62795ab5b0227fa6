// Pooling, and convolution that is depthwise or has small groups. A vector holds channels. A
// register tile holds adjacent pixels of one row, which share each load of data and weights.
#include "backend/cpu/generators.h"

#include "backend/common/vector_math.h"
#include "backend/cpu/conv/window_taps.h"
#include "backend/cpu/expression.h"
#include "backend/cpu/gemm/integer/constant_weights.h"
#include "backend/cpu/gemm/weights.h"
#include "support/integer.h"

namespace sartor::codegen::cpu {
namespace {

constexpr int64_t max_unrolled_taps = 7;
constexpr int64_t max_tile_pixels = 8;
// Reserved for the data, a mask, and the epilogue's constants.
constexpr int64_t spare_registers = 6;
constexpr int costly_epilogue = 20;
// Each tile at an image border is emitted separately, so their number is limited.
constexpr int64_t max_edge_tiles = 4;
// Channels are split into parts, so that an image with few rows and many channels still has enough
// work items. With a wide window they are smaller, so that their weights and pixels stay in L1.
constexpr int64_t max_part_channels = 256, wide_window_channels = 64;
constexpr int64_t min_wide_taps = 5;
// Long rows are split too where there are few of them, as in a 1-D convolution: into segments of
// about this many vector operations.
constexpr int64_t few_rows = 32, segment_operations = 4096;

class WindowGenerator {
public:
  WindowGenerator(Kernel &kernel, const Node &node)
      : kernel_(kernel), code_(kernel.code), shape_(node.result().shape()),
        axes_(window_axes(node)), data_(kernel.read(node.operands()[0])), epilogue_(kernel),
        dtype_(node.result().dtype()), width_(kernel.target.lanes(dtype_)),
        pixel_axis_(std::ssize(axes_)), channel_axis_(pixel_axis_ + 1) {
    if (auto pool = node.as<ops::Pool>())
      accumulate_.kind = pool->kind;
    else
      read_weights(ops::Convolve::read(node.args()));
  }

  void generate() {
    MergedAxes rows;
    for (int64_t axis = 0; axis < pixel_axis_; ++axis) rows.push_back({shape_[axis], axis});
    int64_t part_channels = axes_.size() > 1 && axes_.back().kernel >= min_wide_taps
                                ? wide_window_channels
                                : max_part_channels;
    Dim parts = ceil_divide(shape_.back(), part_channels);
    Dim cost = element_count(shape_) / width_ * epilogue_.cost() * group_inputs_;
    for (const WindowAxis &axis : axes_) cost = cost * axis.kernel;
    Dim segments = choose_segments(parts, part_channels);
    kernel_.for_each_tile(total_size(rows) * segments * parts, cost, [&](const Value &tile) {
      auto [rest, part] = split_index(tile, parts);
      auto [row, segment] = split_index(rest, segments);
      if (segments != 1) {
        Value is_last = equal_to(segment + 1, code_.size(segments));
        Value end =
            select(is_last, code_.size(axes_.back().output), (segment + 1) * segment_pixels_);
        part_ = {segment * segment_pixels_, end};
      }
      row_ = Position::of(row, rows);
      channels_ = Span::part({shape_.back(), channel_axis_}, part, part_channels);
      run_row();
    });
  }

  void emit_row(const Position &row, int64_t ring_rows, const StagePart &part) {
    row_ = row;
    part_ = part;
    ring_rows_ = ring_rows;
    channels_ = Span::whole(code_, {shape_.back(), channel_axis_});
    run_row();
  }

private:
  /// Views the weights as [inputs of a group, kernel..., channels], to match the result's axes.
  void read_weights(const ops::Convolve &op) {
    const Tensor &tensor = op.weights;
    group_inputs_ = tensor.dim(1).value();
    group_outputs_ = tensor.dim(0).value() / op.groups;
    StridedView stored = kernel_.region.resolve(tensor).second;
    Ints order = joined(axis_range(1, tensor.rank()), Ints{0});
    Weights weights{
        tensor, {permute(stored.shape, order), permute(stored.strides, order), stored.offset}, 1};
    if (!can_pack_ahead(kernel_.region, weights)) {
      weights_ = {kernel_.read(tensor).base, weights.view};
      return;
    }
    Shape packed = weights.view.shape;
    packed.back() = round_up(packed.back(), width_);
    auto pack = data_.base.dtype == dtype_ ? pack_constant : pack_widened_weights;
    weights_ = {pack(kernel_, weights, packed.back().value()), StridedView::dense(packed)};
    if (data_.base.dtype == dtype_) return;
    multiply_add_ = select_microkernel({DType::int16, dtype_}, kernel_.target).multiply_add;
    zero_point_ = data_zero_point(kernel_.region);
    kernel_.note_arithmetic(data_.base.dtype);
  }

  int64_t tile_pixels() const {
    const WindowAxis &axis = axes_.back();
    if (axis.kernel > max_unrolled_taps) return 1;
    int64_t max_pixels =
        std::min(max_tile_pixels, kernel_.target.vector_registers - axis.kernel - spare_registers);
    if (epilogue_.cost() > costly_epilogue)
      max_pixels = ceil_divide(max_pixels, 2); // The epilogue is emitted for each pixel.
    if (!axis.output.is_constant() || axis.output == 0) return max_pixels;
    return ceil_divide(axis.output.value(), ceil_divide(axis.output.value(), max_pixels));
  }

  /// Sets `segment_pixels_`, and returns the number of segments in a row.
  Dim choose_segments(const Dim &parts, int64_t part_channels) {
    Dim rows = element_count(sublist(shape_, 1, pixel_axis_)) * parts;
    Dim channels = Dim::min(shape_.back(), part_channels);
    if (!rows.is_constant() || rows.value() > few_rows || !channels.is_constant()) return 1;
    int64_t operations = ceil_divide(channels.value(), width_) * group_inputs_;
    for (const WindowAxis &axis : axes_) operations *= axis.kernel;
    segment_pixels_ =
        round_up(ceil_divide(segment_operations, std::max<int64_t>(operations, 1)), tile_pixels());
    return Dim::max(axes_.back().output / segment_pixels_, 1);
  }

  /// Calls `body` with the range of the row's tiles that the work item computes. Tiles of `pixels`
  /// lie from `begin` to `end`, and any others have one pixel.
  void with_own_pixels(const Value &begin, const Value &end, int64_t pixels,
                       const std::function<void(const Value &, const Value &)> &body) {
    if (!part_) return body(code_.size(0), code_.size(axes_.back().output));
    auto boundary_near = [&](const Value &x, bool rounds_up) {
      Value tiles = (x - begin + (rounds_up ? pixels - 1 : 0)) / pixels;
      return select((begin < x) & (x < end), min(begin + tiles * pixels, end), x);
    };
    Value first = boundary_near(part_->first, false);
    Value last = boundary_near(part_->end, part_->overlaps);
    code_.when(first < last, [&] {
      if (part_->prepare) part_->prepare(first, last);
      body(first, last);
    });
  }

  void when_within(const Value &x, const Value &first, const Value &end,
                   const std::function<void()> &body) {
    part_ ? code_.when((first <= x) & (x < end), body) : body();
  }

  /// Emits the tiles from `begin` to `end`, whose windows lie in the data.
  void run_inner_tiles(const Value &begin, const Value &end, int64_t pixels) {
    code_.loop(begin, end, pixels, [&](const Value &x) { run_tile(x, pixels, false); });
  }

  void run_row() {
    const WindowAxis &axis = axes_.back();
    int64_t pixels = tile_pixels();
    // The windows of the pixels from `inner_begin` to `inner_end` lie wholly inside the data.
    Dim inner_begin = Dim::min(ceil_divide(axis.before, axis.stride), axis.output);
    Dim inner_end =
        Dim::min((axis.input + axis.before - axis.span()) / axis.stride + 1, axis.output);
    std::optional<Ints> known = to_static({inner_begin, inner_end, axis.output});
    if (known && ((*known)[0] + (*known)[2] - (*known)[1]) / pixels + 2 <= max_edge_tiles) {
      // At a static position, the bounds check of each tap folds away.
      int64_t begin = round_up((*known)[0], pixels);
      int64_t end = std::max(begin, (*known)[1] / pixels * pixels);
      int64_t total = (*known)[2];
      auto run_part = [&](const Value &first, const Value &last) {
        auto run_edge = [&](int64_t from, int64_t to) {
          for (int64_t x = from; x < to; x += pixels)
            when_within(code_.size(x), first, last,
                        [&] { run_tile(code_.size(x), std::min(pixels, total - x), true); });
        };
        run_edge(0, std::min(begin, total));
        if (begin < end) run_inner_tiles(max(first, begin), min(last, end), pixels);
        run_edge(end, total);
      };
      return with_own_pixels(code_.size(0), code_.size(total), pixels, run_part);
    }
    Value begin = code_.size(inner_begin);
    Value inner = code_.size(Dim::max(inner_end - inner_begin, 0) / pixels * pixels);
    with_own_pixels(begin, begin + inner, pixels, [&](const Value &first, const Value &last) {
      run_inner_tiles(max(first, begin), min(last, begin + inner), pixels);
      code_.loop(0, code_.size(axis.output) - inner, 1, [&](const Value &edge) {
        Value after_inner = edge + inner, x = select(edge < begin, edge, after_inner);
        when_within(x, first, last, [&] { run_tile(x, 1, true); });
      });
    });
  }

  struct Tile {
    Value first_pixel;
    bool is_at_edge;
    /// The output channels, and the input channels that their groups read.
    Lanes lanes, data_lanes;
    /// For each output lane, the input lane that it reads; null if that is the same lane.
    Value picks = {};
  };

  void run_tile(const Value &first_pixel, int64_t pixels, bool is_at_edge) {
    for_each_vector(channels_, width_, [&](const Value &channel, const Lanes &lanes) {
      Position at_channel = Position().at(channel_axis_, channel);
      Tile tile{first_pixel, is_at_edge, lanes, lanes};
      Values totals(pixels, accumulate_.identity(code_, dtype_, width_));
      totals = group_outputs_ > 1
                   ? add_groups(tile, channel, totals)
                   : add_taps(tile, 1, at_channel.at(0, output_index(0)), at_channel, totals);
      std::vector<Expression::Place> places;
      places.reserve(pixels);
      for (int64_t i = 0; i < pixels; ++i)
        places.push_back({(row_ + at_channel).at(pixel_axis_, first_pixel + i), lanes, totals[i]});
      epilogue_.emit_together(places);
    });
  }

  /// For a vector that holds several groups. Each iteration broadcasts one input channel of every
  /// group across that group's lanes.
  Values add_groups(Tile tile, const Value &channel, const Values &totals) {
    auto inputs_of = [&](const Value &outputs) {
      return split_index(outputs, group_outputs_).first * group_inputs_;
    };
    if (tile.lanes.mask || group_inputs_ < group_outputs_) {
      Value outputs = code_.size(tile.lanes.mask ? shape_.back() % width_ : Dim(width_));
      tile.data_lanes.mask = code_.first_lanes(inputs_of(outputs), width_);
    }
    Position input = Position().at(0, output_index(0)).at(channel_axis_, inputs_of(channel));
    Value first_inputs = code_.lane_numbers(width_, DType::int32) / group_outputs_ * group_inputs_;
    return code_.loop(
        0, group_inputs_, 1, totals, [&](const Value &group_input, const Values &carried) {
          tile.picks = first_inputs + convert(group_input, DType::int32);
          return add_taps(tile, 1, input, Position().at(0, group_input).at(channel_axis_, channel),
                          carried);
        });
  }

  Value load_data(const Tile &tile, const Pointer &first) const {
    Value x = load_lanes(first, tile.data_lanes.stride_in(data_.view), tile.data_lanes);
    if (x.dtype != dtype_) return splat(convert(x, dtype_) - zero_point_, width_);
    return tile.picks ? permuted(splat(x, width_), tile.picks) : x;
  }

  Value output_index(int64_t axis) const {
    return std::ranges::find(row_.indices, axis, &std::pair<int64_t, Value>::first)->second;
  }

  /// Loops over the taps of `axis` that lie inside the data, and recurses into the later axes.
  Values add_taps(const Tile &tile, int64_t axis, const Position &input, const Position &tap,
                  const Values &totals) {
    if (axis == channel_axis_) {
      Value x = load_data(tile, data_.base + input.offset_in(code_, data_.view));
      return {add_term(totals[0], x, weight(tap, tile.lanes))};
    }
    const WindowAxis &window = axes_[axis - 1];
    Value scaled = (axis == pixel_axis_ ? tile.first_pixel : output_index(axis)) * window.stride;
    Value window_start = scaled - code_.size(window.before);
    if (axis == pixel_axis_ && window.kernel <= max_unrolled_taps)
      return add_row(tile, window_start, input, tap, totals);

    auto [begin, end] = taps_inside(window, window_start);
    return code_.loop(begin, end, 1, totals, [&](const Value &index, const Values &carried) {
      Value place = window_start + index * window.dilation;
      if (ring_rows_ > 0 && axis == 1) place = split_index(place, ring_rows_).second;
      return add_taps(tile, axis + 1, input.at(axis, place), tap.at(axis, index), carried);
    });
  }

  /// The last axis, unrolled: each column of the data is loaded once, for all pixels that use it.
  Values add_row(const Tile &tile, const Value &window_start, const Position &input,
                 const Position &tap, Values totals) {
    const WindowAxis &window = axes_.back();
    std::map<int64_t, std::vector<std::pair<int64_t, int64_t>>> uses;
    Values weights;
    for (int64_t k = 0; k < window.kernel; ++k) {
      weights.push_back(weight(tap.at(pixel_axis_, code_.size(k)), tile.lanes));
      for (int64_t pixel = 0; pixel < std::ssize(totals); ++pixel)
        uses[pixel * window.stride + k * window.dilation].emplace_back(pixel, k);
    }
    Pointer first = data_.base + input.at(pixel_axis_, window_start).offset_in(code_, data_.view);
    for (const auto &[distance, pairs] : uses) {
      Value column = window_start + distance;
      Pointer address = first + code_.size(data_.view.strides[pixel_axis_] * distance);
      auto add_column = [&] {
        Value x = load_data(tile, address);
        Values sums = totals;
        for (auto [pixel, k] : pairs) sums[pixel] = add_term(sums[pixel], x, weights[k]);
        return sums;
      };
      totals = tile.is_at_edge ? code_.branch(is_within(column, code_.size(window.input)),
                                              add_column, [&] { return totals; })
                               : add_column();
    }
    return totals;
  }

  Value weight(const Position &tap, const Lanes &lanes) const {
    return weights_ ? load(*weights_, tap, lanes) : Value();
  }

  Value add_term(const Value &total, const Value &x, const Value &weight) const {
    if (multiply_add_) return multiply_add_(total, x, weight);
    return weight ? fma(x, weight, total) : accumulate_(total, splat(x, width_));
  }

  Kernel &kernel_;
  Code &code_;
  Shape shape_;
  std::vector<WindowAxis> axes_;
  Access data_;
  std::optional<Access> weights_;
  Accumulator accumulate_{ReduceKind::sum};
  /// For 8-bit data, which is widened and centred as it is loaded, and multiplied as int16.
  decltype(Microkernel::multiply_add) multiply_add_ = nullptr;
  int64_t zero_point_ = 0;
  Epilogue epilogue_;
  DType dtype_;
  int width_;
  int64_t pixel_axis_, channel_axis_;
  int64_t group_inputs_ = 1, group_outputs_ = 1;
  /// The position of the work item that is being emitted.
  Position row_;
  Span channels_;
  /// The work item's pixels; empty for the whole row.
  std::optional<StagePart> part_;
  int64_t segment_pixels_ = 0;
  int64_t ring_rows_ = 0;
};

} // namespace

bool has_small_groups(const Node &node, const Target &target) {
  auto op = node.as<ops::Convolve>();
  if (!op || op->groups == 1 || op->x.dtype() != DType::float32) return false;
  int64_t inputs = op->weights.dim(1).value();
  int64_t outputs = op->weights.dim(0).value() / op->groups;
  int lanes = target.lanes(DType::float32);
  return inputs > 0 && inputs <= outputs && outputs < lanes && lanes % outputs == 0;
}

void generate_depthwise_window(Kernel &kernel, const Node &node) {
  WindowGenerator(kernel, node).generate();
}

void emit_window_row(Kernel &stage, const Position &row, int64_t ring_rows, const StagePart &part) {
  WindowGenerator(stage, stage.region.fusion_root()).emit_row(row, ring_rows, part);
}

} // namespace sartor::codegen::cpu
