// A tile is one panel of filters for one block of patches. Each two-dimensional transform is two
// passes over scratch, so that no target runs out of registers.
#include "cpu/winograd.h"

#include "base/integer.h"
#include "cpu/expression.h"
#include "cpu/weights.h"
#include "cpu/winograd_transforms.h"
#include "passes/windows.h"

#include <cstring>

namespace sartor::codegen::cpu {
namespace {

constexpr DType dtype = DType::float32;
constexpr int taps = WinogradTransforms::taps;
constexpr int64_t least_prefetch_distance = 16384;

/// From [1, 3, 3, channels, filters] to [panels, point, point, steps, width, channels of a step],
/// in float64.
template <typename Given, typename Transformed>
void write_transformed(const Array &source, const StridedView &view,
                       const WinogradTransforms &transforms, int64_t width, std::byte *bytes) {
  constexpr int64_t lane_bytes = sizeof(float), pack = lane_bytes / int64_t{sizeof(Transformed)};
  auto *target = reinterpret_cast<Transformed *>(bytes);
  Ints strides = evaluate(view.strides, {});
  int64_t channels = view.shape[3].value();
  int64_t filters = view.shape[4].value();
  int points = transforms.points();
  std::vector<std::array<double, taps>> factors(points);
  for (int point = 0; point < points; ++point) factors[point] = transforms.weight_factors(point);
  std::vector<double> given(width * taps * taps), half(width * taps);
  auto mix = [](const std::array<double, taps> &f, const double *x, int64_t step) {
    return f[0] * x[0] + f[1] * x[step] + f[2] * x[2 * step];
  };

  for_each_index({ceil_divide(filters, width), channels}, [&](const Ints &index) {
    int64_t count = std::min(width, filters - index[0] * width);
    int64_t corner = view.offset.value() + index[0] * width * strides[4] + index[1] * strides[3];
    for (int64_t i = 0; i < count; ++i)
      for (int64_t tap = 0; tap < int64_t{taps} * taps; ++tap) {
        int64_t place = corner + i * strides[4] + tap / taps * strides[1] + tap % taps * strides[2];
        Given weight = 0;
        std::memcpy(&weight, source.bytes() + place * sizeof(Given), sizeof(Given));
        given[tap * width + i] = weight;
      }
    int64_t within = index[1] % pack;
    Transformed *next =
        target + (index[0] * points * points * channels + index[1] - within) * width + within;
    for (const auto &row_factors : factors) {
      for (int64_t i = 0; i < taps * width; ++i)
        half[i] = mix(row_factors, &given[i], taps * width);
      for (const auto &column_factors : factors) {
        for (int64_t i = 0; i < count; ++i)
          next[i * pack] = static_cast<Transformed>(mix(column_factors, &half[i], width));
        next += channels * width;
      }
    }
  });
}

class WinogradGenerator {
public:
  WinogradGenerator(Kernel &kernel, const WinogradPlan &plan)
      : kernel_(kernel), code_(kernel.code), plan_(plan),
        sum_type_(kernel.region.anchor().result().dtype()),
        transforms_(plan.outputs, is_integer(sum_type_)), side_(transforms_.points()),
        points_(side_ * side_), op_(ops::Convolve::read(kernel.region.anchor().args())),
        data_(kernel.read(op_.x)), epilogue_(kernel), pack_(is_integer(sum_type_) ? 2 : 1),
        lanes_(plan.tile.lanes), data_lanes_(lanes_ * pack_), width_(plan.tile.width()),
        channels_(op_.weights.dim(1).value()), filters_(op_.weights.dim(0).value()),
        panels_(ceil_divide(filters_, width_)), depth_(round_up(channels_, lanes_)),
        // The spare vector keeps patches from sharing their sets of the cache.
        input_step_(points_ * depth_ + data_lanes_), product_step_(points_ * width_ + lanes_) {
    weights_ = plan.has_constant_weights ? constant_weights()
                                         : kernel.add_handover(panels_ * panel_size(), dtype);
    zeros_ = kernel.add_constant({depth_ * dtype_size(data_.base.dtype)}, data_.base.dtype);
    Dim most_patches = ceil_divide(plan.patches, plan.blocks);
    inputs_ = kernel.add_scratch(most_patches * input_step_, data_.base.dtype);
    products_ = kernel.add_scratch(most_patches * product_step_, sum_type_);
  }

  void generate() {
    Dim cycles = plan_.patches * (panels_ * panel_size() / lanes_ / 2);
    kernel_.for_each_tile(plan_.blocks * panels_, cycles, [&](const Value &tile) {
      auto [block, panel] = split_index(tile, panels_);
      auto start_of = [&](const Value &number) {
        return split_index(number * code_.size(plan_.patches), plan_.blocks).first;
      };
      if (plan_.blocks == 1) block = code_.size(0);
      Value first = start_of(block);
      Value count = start_of(block + 1) - first;
      code_.when(equal_to(kernel_.exchange_memo(block), block), nullptr, [&] {
        code_.loop(0, count, 1, [&](const Value &patch) {
          transform_data(corner_of(first + patch), inputs_ + patch * input_step_);
        });
      });
      Pointer next = weights_ + split_index(panel + 1, panels_).second * panel_size();
      multiply(count, weights_ + panel * panel_size(), kernel_.weights_after(tile, next));
      code_.loop(0, count, 1, [&](const Value &patch) {
        finish_patch(corner_of(first + patch), panel, products_ + patch * product_step_);
      });
    });
  }

private:
  /// A patch's first result.
  struct Corner {
    Value image, y, x;
  };

  int64_t steps() const { return channels_ / pack_; }
  int64_t panel_size() const { return points_ * steps() * width_; }

  Pointer constant_weights() {
    StridedView view = convolution_weights(kernel_.region, op_).view;
    auto transform =
        pack_ == 1 ? write_transformed<float, float> : write_transformed<int8_t, int16_t>;
    auto write = [=, transforms = transforms_, width = width_](const std::vector<Array> &sources,
                                                               std::byte *target) {
      transform(sources[0], view, transforms, width, target);
    };
    Pointer weights = kernel_.add_constant({panels_ * panel_size() * dtype_size(sum_type_),
                                            {kernel_.region.resolve(op_.weights).first},
                                            write},
                                           sum_type_);
    kernel_.announce_weights(panels_);
    return weights;
  }

  Corner corner_of(const Value &patch) const {
    auto [rest, column] = split_index(patch, plan_.patch_columns);
    auto [image, row] = split_index(rest, plan_.patch_rows);
    return {image, row * plan_.outputs, column * plan_.outputs};
  }

  Values load_points(const Pointer &first, int64_t step) const {
    Values values;
    for (int64_t i = 0; i < side_; ++i)
      values.push_back((first + i * step).load(first.dtype == sum_type_ ? lanes_ : data_lanes_));
    return values;
  }

  void transform_data(const Corner &corner, const Pointer &target) {
    Value left = corner.x - code_.size(op_.before[1]);
    code_.loop(0, side_, 1, [&](const Value &row) {
      Value y = corner.y + row - code_.size(op_.before[0]);
      Value has_row = is_within(y, code_.size(op_.x.dim(1)));
      std::vector<Pointer> pixels;
      for (int64_t i = 0; i < side_; ++i) {
        Position position = Position().at(0, corner.image).at(1, y).at(2, left + i);
        Pointer pixel = data_.base + position.offset_in(code_, data_.view);
        pixels.push_back(
            choose(has_row & is_within(left + i, code_.size(op_.x.dim(2))), pixel, zeros_));
      }
      for_each_vector(Span::whole(code_, {channels_, 3}), data_lanes_,
                      [&](const Value &channel, const Lanes &lanes) {
                        Values data;
                        for (const Pointer &pixel : pixels)
                          data.push_back((pixel + channel).load(data_lanes_, lanes.mask));
                        store_rows(target + (row * (side_ * depth_) + channel),
                                   transforms_.of_data(data), 1, depth_);
                      });
    });
    int64_t row_step = side_ * depth_;
    code_.loop(0, row_step, data_lanes_, [&](const Value &place) {
      store_rows(target + place, transforms_.of_data(load_points(target + place, row_step)), 1,
                 row_step);
    });
  }

  void multiply(const Value &count, const Pointer &panel, const Pointer &upcoming) {
    RowTiles tiles(count, {plan_.patches / plan_.blocks, ceil_divide(plan_.patches, plan_.blocks)},
                   plan_.tile.height);
    int64_t matrix = steps() * width_;
    int64_t ahead = std::min(ceil_divide(least_prefetch_distance, matrix), points_);
    code_.loop(0, points_, 1, [&](const Value &point) {
      Pointer later = choose(point < points_ - ahead, panel + ahead * matrix,
                             upcoming + (ahead - points_) * matrix);
      tiles.for_each([&](const RowTiles::Tile &tile) {
        TileOperands operands{{},
                              pack_,
                              panel + point * matrix,
                              width_,
                              Prefetch::share(later + point * matrix, width_ * dtype_size(dtype),
                                              code_.size(steps()), tile.number, tiles)};
        Pointer data = inputs_ + (tile.first_row * input_step_ + point * depth_);
        Pointer target = products_ + (tile.first_row * product_step_ + point * width_);
        tiles.at_height(tile.height, [&](int height) {
          if (pack_ > 1) code_.free_vector_registers();
          operands.rows.clear();
          for (int i = 0; i < height; ++i) operands.rows.push_back(data + i * input_step_);
          Values sums(static_cast<size_t>(height) * plan_.tile.vectors,
                      code_.number(0, sum_type_, lanes_));
          sums = add_products(sums, operands, code_.size(steps()),
                              tiles.is_known() ? depth_unroll : 1);
          store_rows(target, sums, plan_.tile.vectors, product_step_);
        });
      });
    });
  }

  void finish_patch(const Corner &corner, const Value &panel, const Pointer &products) {
    int64_t row_step = side_ * width_;
    code_.loop(0, row_step, lanes_, [&](const Value &place) {
      store_rows(products + place, transforms_.of_products(load_points(products + place, row_step)),
                 1, row_step);
    });
    Span filters = Span::part({filters_, 3}, panel, width_);
    Value rows = lesser(code_.size(op_.output[0]) - corner.y, plan_.outputs);
    Value columns = code_.size(op_.output[1]) - corner.x;
    if (op_.output[1] % plan_.outputs == 0) columns = code_.size(plan_.outputs);
    code_.loop(0, rows, 1, [&](const Value &row) {
      Position start = Position().at(0, corner.image).at(1, corner.y + row);
      for_each_vector(filters, lanes_, [&](const Value &filter, const Lanes &lanes) {
        Pointer first = products + (row * row_step + (filter - filters.begin));
        Values results = transforms_.of_products(load_points(first, width_));
        for (int i = 0; i < plan_.outputs; ++i)
          code_.when(i < columns, [&] {
            epilogue_.emit(start.at(2, corner.x + i).at(3, filter), lanes,
                           transforms_.unscaled(results[i]));
          });
      });
    });
  }

  Kernel &kernel_;
  Code &code_;
  const WinogradPlan &plan_;
  DType sum_type_;
  WinogradTransforms transforms_;
  int64_t side_, points_;
  ops::Convolve op_;
  Access data_;
  Epilogue epilogue_;
  /// The channels that a lane of the products takes in one step.
  int pack_, lanes_, data_lanes_;
  int64_t width_, channels_, filters_, panels_, depth_;
  /// From one patch to the next in scratch: [point, point, depth] and [point, point, width].
  int64_t input_step_, product_step_;
  Pointer weights_, zeros_, inputs_, products_;
};

} // namespace

void generate_winograd_weights(Kernel &kernel, const WinogradPlan &plan) {
  Code &code = kernel.code;
  auto op = ops::Convolve::read(kernel.region.anchor().args());
  WinogradTransforms transforms(plan.outputs);
  int64_t side = transforms.points(), width = plan.tile.width();
  int lanes = plan.tile.lanes;
  int64_t matrix = op.weights.dim(1).value() * width;
  int64_t panels = ceil_divide(op.weights.dim(0).value(), width);
  Pointer given = kernel.add_scratch(matrix * taps * taps, dtype);
  Pointer transformed = kernel.add_handover(panels * side * side * matrix, dtype);
  kernel.for_each_tile(panels, panels * side * side * matrix, [&](const Value &panel) {
    pack_panel(kernel, convolution_weights(kernel.region, op), {}, panel, width, given);
    // One row of points at a time: all of them would be more streams than the cache has ways.
    for (int row = 0; row < side; ++row)
      code.loop(0, matrix, lanes, [&](const Value &place) {
        Values half;
        for (int64_t column = 0; column < taps; ++column) {
          Values weights;
          for (int64_t tap = column; tap < int64_t{taps} * taps; tap += taps)
            weights.push_back((given + (place + tap * matrix)).load(lanes));
          half.push_back(transforms.of_weights(weights, row));
        }
        for (int column = 0; column < side; ++column)
          (transformed + (((panel * side + row) * side + column) * matrix + place))
              .store(transforms.of_weights(half, column));
      });
  });
}

void generate_winograd(Kernel &kernel, const WinogradPlan &plan) {
  WinogradGenerator(kernel, plan).generate();
}

} // namespace sartor::codegen::cpu
