// A work item is one panel of filters for one block of patches. Each 2-D transform is two 1-D
// passes over scratch, so that no target runs out of registers. In float32, a patch or a panel that
// fails its test in winograd_guards.h is convolved directly.
#include "backend/cpu/conv/winograd.h"

#include "backend/cpu/conv/winograd_guards.h"
#include "backend/cpu/conv/winograd_scaled.h"
#include "backend/cpu/conv/winograd_transforms.h"
#include "backend/cpu/expression.h"
#include "backend/cpu/gemm/weights.h"
#include "passes/layout/windows.h"
#include "support/integer.h"

#include <bit>
#include <cstring>

namespace sartor::codegen::cpu {
namespace {

constexpr DType dtype = DType::float32;
constexpr int taps = WinogradTransforms::taps;
constexpr int64_t min_prefetch_distance = 16384;
// For `RowSplit`: transforming a patch, in products of that patch with one vector of filters.
constexpr float transform_cost = 0.6F, scaled_transform_cost = 2;

/// Transforms weights from [1, 3, 3, channels, filters] to [panels, point, point, channels / KR,
/// NR, KR], computing in float64.
template <typename Given, typename Transformed>
void write_transformed(const Array &source, const StridedView &view,
                       const WinogradTransforms &transforms, int64_t nr, std::byte *bytes) {
  constexpr int64_t lane_bytes = sizeof(float), kr = lane_bytes / int64_t{sizeof(Transformed)};
  auto *target = reinterpret_cast<Transformed *>(bytes);
  Ints strides = evaluate(view.strides, {});
  int64_t channels = view.shape[3].value();
  int64_t filters = view.shape[4].value();
  int points = transforms.points();
  std::vector<std::array<double, taps>> factors(points);
  for (int point = 0; point < points; ++point) factors[point] = transforms.weight_factors(point);
  std::vector<double> given(nr * taps * taps), half(nr * taps);
  auto mix = [](const std::array<double, taps> &f, const double *x, int64_t step) {
    return f[0] * x[0] + f[1] * x[step] + f[2] * x[2 * step];
  };

  for_each_index({ceil_divide(filters, nr), channels}, [&](const Ints &index) {
    int64_t count = std::min(nr, filters - index[0] * nr);
    int64_t corner = view.offset.value() + index[0] * nr * strides[4] + index[1] * strides[3];
    for (int64_t i = 0; i < count; ++i)
      for (int64_t tap = 0; tap < int64_t{taps} * taps; ++tap) {
        int64_t place = corner + i * strides[4] + tap / taps * strides[1] + tap % taps * strides[2];
        Given weight = 0;
        std::memcpy(&weight, source.bytes() + place * sizeof(Given), sizeof(Given));
        given[tap * nr + i] = weight;
      }
    int64_t within = index[1] % kr;
    Transformed *next =
        target + (index[0] * points * points * channels + index[1] - within) * nr + within;
    for (const auto &row_factors : factors) {
      for (int64_t i = 0; i < taps * nr; ++i) half[i] = mix(row_factors, &given[i], taps * nr);
      for (const auto &column_factors : factors) {
        for (int64_t i = 0; i < count; ++i)
          next[i * kr] = static_cast<Transformed>(mix(column_factors, &half[i], nr));
        next += channels * nr;
      }
    }
  });
}

/// The workspace in which an earlier launch leaves the transformed non-constant weights.
struct TransformedWeights {
  TransformedWeights(Kernel &kernel, int64_t panel_count, int64_t panel_size)
      : panels(kernel.add_workspace(panel_count * (panel_size + 1), dtype)),
        are_safe((panels + panel_count * panel_size).as(DType::int32)) {}

  Pointer panels;
  /// For each panel, 1 if its filters are safe, and else 0.
  Pointer are_safe;
};

class WinogradGenerator {
public:
  WinogradGenerator(Kernel &kernel, const WinogradPlan &plan)
      : kernel_(kernel), code_(kernel.code), plan_(plan),
        sum_type_(kernel.region.fusion_root().result().dtype()),
        transforms_(plan.outputs, is_integer(sum_type_)), side_(transforms_.points()),
        points_(side_ * side_), op_(ops::Convolve::read(kernel.region.fusion_root().args())),
        data_(kernel.read(op_.x)), epilogue_(kernel), kr_(is_integer(sum_type_) ? 2 : 1),
        lanes_(plan.tile.lanes), data_lanes_(lanes_ * kr_), nr_(plan.tile.nr()),
        channels_(op_.weights.dim(1).value()), filters_(op_.weights.dim(0).value()),
        panels_(ceil_divide(filters_, nr_)), padded_channels_(round_up(channels_, lanes_)),
        // The extra vector keeps patches from mapping to the same cache sets.
        input_step_(points_ * padded_channels_ + data_lanes_),
        product_step_(points_ * nr_ + lanes_) {
    if (plan.microkernel->packing) scaled_.emplace(kernel, channels_, points_);
    if (plan.has_constant_weights) {
      weights_ = scaled_ ? scaled_weights() : constant_weights();
    } else {
      TransformedWeights transformed(kernel, panels_, panel_size());
      weights_ = transformed.panels;
      safe_panels_ = transformed.are_safe;
    }
    zeros_ =
        kernel.add_constant({padded_channels_ * dtype_size(data_.base.dtype)}, data_.base.dtype);
    Dim max_patches = ceil_divide(plan.patches, plan.blocks);
    inputs_ = kernel.add_scratch((scaled_ ? 1 : max_patches) * input_step_, data_.base.dtype);
    if (scaled_) scaled_->reserve(kernel, max_patches);
    products_ = kernel.add_scratch(max_patches * product_step_, sum_type_);
    if (is_integer(sum_type_)) {
      kernel.note_arithmetic(data_.base.dtype);
      return; // Integer sums are exact, and need no guard.
    }
    guard_.emplace(kernel, plan.outputs, lanes_);
    safe_patches_ = kernel.add_scratch(max_patches, DType::int32);
    direct_weights_ = plan.has_constant_weights
                          ? pack_constant(kernel, convolution_weights(kernel.region, op_), nr_)
                          : kernel.add_scratch(direct_panel_size(), dtype);
  }

  void generate() {
    Dim cycles = plan_.patches * (panels_ * panel_size() / lanes_ / 2);
    RowSplit split{plan_.patches,
                   plan_.blocks,
                   panels_,
                   {1, plan_.tile.mr},
                   (scaled_ ? scaled_transform_cost : transform_cost) /
                       static_cast<float>(plan_.tile.vectors),
                   1};
    splits_rows_ = split.is_useful(1, panel_size() / lanes_ / 2);
    RowBlocks blocks(plan_.patches, split.tile_rows,
                     splits_rows_ ? kernel_.allow_row_split(split) : code_.size(plan_.blocks));
    kernel_.for_each_tile(plan_.blocks * panels_, cycles, [&](const Value &tile) {
      auto [block, panel] = split_index(tile, panels_);
      Value first, count;
      std::tie(first, count) = blocks.rows_of(block);
      kernel_.unless_cached(block, [&] {
        code_.loop(0, count, 1, [&](const Value &patch) {
          Corner corner = corner_of(first + patch);
          transform_data(corner, scaled_ ? inputs_ : inputs_ + patch * input_step_);
          if (scaled_)
            scaled_->quantize(patch, inputs_, padded_channels_, weights_ + panels_ * panel_size());
          if (guard_) (safe_patches_ + patch).store(convert(is_safe(corner), DType::int32));
        });
      });
      Pointer next = weights_ + split_index(panel + 1, panels_).second * panel_size();
      multiply(count, weights_ + panel * panel_size(), kernel_.weights_after(tile, next));
      code_.loop(0, count, 1, [&](const Value &patch) {
        finish_patch(corner_of(first + patch), panel, products_ + patch * product_step_,
                     needs_direct(patch, panel));
      });
    });
  }

private:
  /// The position of a patch's first output.
  struct Corner {
    Value image, y, x;
  };

  /// The rows of one point's matrix in a packed panel.
  int64_t total_k() const { return scaled_ ? scaled_->panel_rows() : channels_ / kr_; }
  int64_t panel_size() const { return points_ * total_k() * nr_; }
  int64_t direct_panel_size() const { return channels_ * taps * taps * nr_; }

  Pointer constant_weights() {
    StridedView view = convolution_weights(kernel_.region, op_).view;
    auto transform =
        kr_ == 1 ? write_transformed<float, float> : write_transformed<int8_t, int16_t>;
    auto write = [=, transforms = transforms_, nr = nr_](const std::vector<Array> &sources,
                                                         std::byte *target) {
      transform(sources[0], view, transforms, nr, target);
    };
    std::string layout = layout_key("winograd", view.shape, view.strides, view.offset,
                                    plan_.outputs, sum_type_, kr_, nr_);
    Pointer weights = kernel_.add_constant({panels_ * panel_size() * dtype_size(sum_type_),
                                            {kernel_.region.resolve(op_.weights).first},
                                            write,
                                            nullptr,
                                            layout},
                                           sum_type_);
    kernel_.announce_weights(panels_);
    return weights;
  }

  /// The panels, and then the balancing factors as [points, channels].
  Pointer scaled_weights() {
    StridedView view = convolution_weights(kernel_.region, op_).view;
    auto write = [view, transforms = transforms_, blocks = scaled_.value().blocks, nr = nr_,
                  panels = panels_, points = points_,
                  rows = total_k()](const std::vector<Array> &sources, std::byte *bytes) {
      int64_t channels = blocks.k.value();
      std::vector<float> floats(panels * points * channels * nr);
      write_transformed<float, float>(sources[0], view, transforms, nr,
                                      reinterpret_cast<std::byte *>(floats.data()));
      auto *target = reinterpret_cast<float *>(bytes);
      for (int64_t point = 0; point < points; ++point)
        write_scaled_panels(
            blocks, panels, nr,
            [&](int64_t panel) { return &floats[(panel * points + point) * channels * nr]; },
            [&](int64_t panel) {
              return reinterpret_cast<std::byte *>(target + (panel * points + point) * rows * nr);
            },
            target + panels * points * rows * nr + point * channels);
    };
    Pointer weights = kernel_.add_constant(
        {(panels_ * panel_size() + points_ * channels_) * dtype_size(dtype),
         {kernel_.region.resolve(op_.weights).first},
         write,
         nullptr,
         layout_key("scaled winograd", view.shape, view.strides, view.offset, plan_.outputs, nr_)},
        dtype);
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

  /// The address of a pixel of the input patch, or of zeros if the pixel lies in the padding.
  Pointer pixel_at(const Corner &corner, const Operand &row, const Operand &column) const {
    Value y = corner.y - code_.size(op_.before[0]) + row;
    Value x = corner.x - code_.size(op_.before[1]) + column;
    Position position = Position().at(0, corner.image).at(1, y).at(2, x);
    Pointer pixel = data_.base + position.offset_in(code_, data_.view);
    Value has_row = is_within(y, code_.size(op_.x.dim(1)));
    return select(has_row & is_within(x, code_.size(op_.x.dim(2))), pixel, zeros_);
  }

  void transform_data(const Corner &corner, const Pointer &target) {
    code_.loop(0, side_, 1, [&](const Value &row) {
      std::vector<Pointer> pixels(side_);
      for (int64_t i = 0; i < side_; ++i) pixels[i] = pixel_at(corner, row, i);
      auto transform_vector = [&](const Value &channel, const Lanes &lanes, const Values &squares) {
        Values data;
        for (const Pointer &pixel : pixels)
          data.push_back((pixel + channel).load(data_lanes_, lanes.mask));
        store_rows(target + (row * (side_ * padded_channels_) + channel), transforms_.of_data(data),
                   1, padded_channels_);
        return guard_ ? guard_->add(squares, data) : squares;
      };
      Values squares = for_each_vector(Span::whole(code_, {channels_, 3}), data_lanes_,
                                       guard_ ? guard_->empty_row() : Values(), transform_vector);
      if (guard_) guard_->store_row(row, squares);
    });
    int64_t row_step = side_ * padded_channels_;
    code_.loop(0, row_step, data_lanes_, [&](const Value &place) {
      store_rows(target + place, transforms_.of_data(load_points(target + place, row_step)), 1,
                 row_step);
    });
  }

  void multiply(const Value &count, const Pointer &panel, const Pointer &upcoming) {
    RowTiles tiles(count, {plan_.patches / plan_.blocks, ceil_divide(plan_.patches, plan_.blocks)},
                   plan_.tile.mr);
    if (splits_rows_) tiles.allow_any_count();
    int64_t matrix = total_k() * nr_;
    int64_t ahead = std::min(ceil_divide(min_prefetch_distance, matrix), points_);
    code_.loop(0, points_, 1, [&](const Value &point) {
      Pointer later = select(point < points_ - ahead, panel + ahead * matrix,
                             upcoming + (ahead - points_) * matrix);
      tiles.for_each([&](const RowTiles::Tile &tile) {
        TileOperands operands{*plan_.microkernel,
                              {},
                              kr_,
                              panel + point * matrix,
                              nr_,
                              Prefetch::share(later + point * matrix, nr_ * dtype_size(dtype),
                                              code_.size(total_k()), tile.number, tiles)};
        Pointer data = inputs_ + (tile.first_row * input_step_ + point * padded_channels_);
        Pointer target = products_ + (tile.first_row * product_step_ + point * nr_);
        tiles.dispatch_mr(tile.mr, [&](int mr) {
          if (plan_.microkernel->frees_registers()) code_.free_vector_registers();
          int unroll = tiles.is_usual(mr) ? k_unroll : 1;
          if (scaled_)
            return scaled_->multiply(operands, point, tile.first_row,
                                     {lanes_, plan_.tile.vectors, mr}, unroll, target,
                                     product_step_);
          operands.rows.clear();
          for (int i = 0; i < mr; ++i) operands.rows.push_back(data + i * input_step_);
          Values sums(static_cast<size_t>(mr) * plan_.tile.vectors,
                      code_.number(0, sum_type_, lanes_));
          sums = accumulate_tile(sums, operands, code_.size(total_k()), unroll);
          store_rows(target, sums, plan_.tile.vectors, product_step_);
        });
      });
    });
  }

  Value is_safe(const Corner &corner) const {
    Value rows = code_.size(op_.output[0]) - corner.y;
    return guard_.value().is_safe(rows, code_.size(op_.output[1]) - corner.x);
  }

  Value needs_direct(const Value &patch, const Value &panel) const {
    if (!guard_) return code_.number(false, DType::boolean);
    Value safe = (safe_patches_ + patch).load();
    if (!plan_.has_constant_weights) safe = safe & (safe_panels_ + panel).load();
    return equal_to(safe, 0);
  }

  /// The untransformed panel of weights. Non-constant weights are packed when a thread needs them.
  Pointer direct_panel(const Value &panel) {
    if (plan_.has_constant_weights) return direct_weights_ + panel * direct_panel_size();
    kernel_.unless_cached(panel, [&] {
      pack_panel(kernel_, convolution_weights(kernel_.region, op_), {}, panel, nr_,
                 direct_weights_);
    });
    return direct_weights_;
  }

  /// Overwrites `products` with the outputs: output (y, x) takes the place of point (y, x).
  void convolve_directly(const Corner &corner, const Value &panel, const Pointer &products) {
    Pointer weights = direct_panel(panel);
    int outputs = plan_.outputs;
    int mr = std::min(static_cast<int>(std::bit_floor<unsigned>(plan_.tile.mr)), 4);
    code_.loop(0, outputs * outputs, mr, [&](const Value &first) {
      std::vector<std::pair<Value, Value>> places(mr);
      for (int i = 0; i < mr; ++i) places[i] = split_index(first + i, outputs);
      auto add_tap = [&](const Value &tap, const Values &sums) {
        auto [down, across] = split_index(tap, taps);
        TileOperands operands{select_microkernel({dtype, dtype}, kernel_.target),
                              {},
                              1,
                              weights + tap * (channels_ * nr_),
                              nr_};
        for (const auto &[y, x] : places) {
          Value row = y + down;
          operands.rows.push_back(pixel_at(corner, row, x + across));
        }
        return accumulate_tile(sums, operands, code_.size(channels_), 1);
      };
      int vectors = plan_.tile.vectors;
      Values zeros(static_cast<size_t>(mr) * vectors, code_.number(0, dtype, lanes_));
      Values sums = code_.loop(0, taps * taps, 1, zeros, add_tap);
      for (int64_t i = 0; const auto &[y, x] : places) {
        store_rows(products + (y * side_ + x) * nr_, sublist(sums, i, i + vectors), vectors, 0);
        i += vectors;
      }
    });
  }

  void finish_patch(const Corner &corner, const Value &panel, const Pointer &products,
                    const Value &is_direct) {
    int64_t row_step = side_ * nr_;
    auto transform_columns = [&] {
      code_.loop(0, row_step, lanes_, [&](const Value &place) {
        store_rows(products + place,
                   transforms_.of_products(load_points(products + place, row_step)), 1, row_step);
      });
    };
    code_.when(is_direct, [&] { convolve_directly(corner, panel, products); }, transform_columns);
    Span filters = Span::part({filters_, 3}, panel, nr_);
    Value rows = min(code_.size(op_.output[0]) - corner.y, plan_.outputs);
    Value columns = code_.size(op_.output[1]) - corner.x;
    if (op_.output[1] % plan_.outputs == 0) columns = code_.size(plan_.outputs);
    code_.loop(0, rows, 1, [&](const Value &row) {
      Position start = Position().at(0, corner.image).at(1, corner.y + row);
      for_each_vector(filters, lanes_, [&](const Value &filter, const Lanes &lanes) {
        Pointer first = products + (row * row_step + (filter - filters.begin));
        Values points = load_points(first, nr_);
        Values results = code_.branch(
            is_direct, [&] { return sublist(points, 0, plan_.outputs); },
            [&] { return transforms_.of_products(points); });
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
  /// `kr_` is the number of channels that one k index covers: 2 for integers, and otherwise 1.
  int kr_, lanes_, data_lanes_;
  int64_t nr_, channels_, filters_, panels_, padded_channels_;
  /// The distance between patches in scratch. A patch's inputs are [point, point, channels], and
  /// its products [point, point, NR].
  int64_t input_step_, product_step_;
  /// Whether the runtime may choose more blocks than `plan_.blocks`.
  bool splits_rows_ = false;
  Pointer weights_, zeros_, inputs_, products_;
  /// Set if the GEMMs take int16. `inputs_` then holds only the patch that is being transformed.
  std::optional<ScaledPatches> scaled_;
  /// For float32 only. A flag is 1 for a safe patch of the block, or for a safe panel.
  std::optional<PatchGuard> guard_;
  Pointer safe_patches_, safe_panels_, direct_weights_;
};

} // namespace

void generate_winograd_weights(Kernel &kernel, const WinogradPlan &plan) {
  Code &code = kernel.code;
  auto op = ops::Convolve::read(kernel.region.fusion_root().args());
  WinogradTransforms transforms(plan.outputs);
  int64_t side = transforms.points(), nr = plan.tile.nr();
  int lanes = plan.tile.lanes;
  int64_t matrix = op.weights.dim(1).value() * nr;
  int64_t panels = ceil_divide(op.weights.dim(0).value(), nr);
  Pointer given = kernel.add_scratch(matrix * taps * taps, dtype);
  TransformedWeights transformed(kernel, panels, side * side * matrix);
  // A work item is one row of a panel's points: all points at once would be more streams than the
  // cache has ways.
  kernel.for_each_tile(panels * side, panels * side * side * matrix, [&](const Value &tile) {
    Value panel, own_row;
    std::tie(panel, own_row) = split_index(tile, side);
    kernel.unless_cached(panel, [&] {
      pack_panel(kernel, convolution_weights(kernel.region, op), {}, panel, nr, given);
    });
    code.when(equal_to(own_row, 0), [&] {
      Value are_safe = are_safe_filters(given, op.weights.dim(1).value() * taps * taps, nr, lanes);
      (transformed.are_safe + panel).store(convert(are_safe, DType::int32));
    });
    auto transform_row = [&](int row) {
      code.loop(0, matrix, lanes, [&](const Value &place) {
        Values half;
        for (int64_t column = 0; column < taps; ++column) {
          Values weights;
          for (int64_t tap = column; tap < int64_t{taps} * taps; tap += taps)
            weights.push_back((given + (place + tap * matrix)).load(lanes));
          half.push_back(transforms.of_weights(weights, row));
        }
        for (int column = 0; column < side; ++column)
          (transformed.panels + ((tile * side + column) * matrix + place))
              .store(transforms.of_weights(half, column));
      });
    };
    for (int row = 0; row < side; ++row)
      code.when(equal_to(own_row, row), [&] { transform_row(row); });
  });
}

void generate_winograd(Kernel &kernel, const WinogradPlan &plan) {
  WinogradGenerator(kernel, plan).generate();
}

} // namespace sartor::codegen::cpu
