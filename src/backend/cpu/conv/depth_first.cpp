// Depth-first convolution fusion: a depthwise convolution or a pool, with the convolution before
// it, the 1x1 convolution after it, or both. A work item is one output row. The producer's rows are
// kept in a ring buffer, so a thread that continues with the next row computes only the new ones.
// For many threads, the runtime may cut the rows into segments, whose halos are computed twice.
#include "backend/cpu/fusion_groups.h"

#include "backend/cpu/generators.h"
#include "passes/layout/windows.h"
#include "support/integer.h"

namespace sartor::codegen::cpu {
namespace {

// For `RowSplit`, in pixels: the smallest segment, and the cost of its halo and its partial tiles.
constexpr int min_segment_pixels = 8;
constexpr float segment_halo_cost = 12;
// A thread that starts a segment first fills the ring, at this share of a row's cost.
constexpr float ring_filling_cost = 0.3F;

/// Scratch for `rows` rows of a stage's output image.
struct HeldRows {
  HeldRows(Kernel &stage, int64_t rows)
      : image(stage.region.stitched.result()),
        pixel_step(round_up(image.dim(3), stage.target.lanes(image.dtype()))),
        row_step(image.dim(2) * pixel_step),
        start(stage.add_scratch(row_step * rows, image.dtype())) {}

  Tensor image;
  Dim pixel_step, row_step;
  Pointer start;
};

void emit_image_row(Kernel &stage, const Value &image, const Value &row, const StagePart &part) {
  const Dim &pixels = stage.region.computed.dim(2);
  emit_contraction(stage, {Position().at(0, image).at(1, row), stage.code.size(0),
                           stage.code.size(pixels), Dim::max(pixels, 1), part});
}

/// One work item: its number, and its output row.
struct OutputRow {
  Value tile, image, row;
};

/// Emits `part` of the window's row, and before it the producer's rows that the ring buffer lacks.
void emit_window_after(Kernel &producer, Kernel &window, const OutputRow &at, StagePart part) {
  Code &code = producer.code;
  std::vector<WindowAxis> axes = window_axes(window.region.fusion_root());
  const WindowAxis &down = axes[0], &across = axes[1];
  HeldRows ring(producer, down.span());
  window.hold(ring.image, ring.start, {ring.row_step, ring.pixel_step, 1});

  part.prepare = [&](const Value &first_pixel, const Value &end_pixel) {
    auto column_at = [&](const Value &pixel, int64_t offset) {
      Value column = pixel * across.stride + code.size(offset - across.before);
      return min(max(column, 0), code.size(across.input));
    };
    StagePart columns{column_at(first_pixel, 0), column_at(end_pixel - 1, across.span()), true};
    Value top = at.row * down.stride - code.size(down.before);
    Value goes_on = equal_to(producer.exchange_memo(at.tile), at.tile - 1);
    Value kept = code.size(std::max<int64_t>(down.span() - down.stride, 0));
    Value first = max(top + select(goes_on & (0 < at.row), kept, 0), 0);
    code.loop(first, min(top + down.span(), code.size(down.input)), 1, [&](const Value &next) {
      Value slot = split_index(next, down.span()).second;
      producer.hold(ring.image, ring.start + slot * code.size(ring.row_step), {ring.pixel_step, 1});
      emit_image_row(producer, at.image, next, columns);
    });
  };
  emit_window_row(window, Position().at(0, at.image).at(1, at.row), down.span(), part);
}

} // namespace

void generate_depth_first(std::span<Kernel> stages) {
  bool has_producer = !is_depthwise(stages[0].region.fusion_root());
  Kernel &window = stages[has_producer ? 1 : 0];
  Kernel *consumer = &window == &stages.back() ? nullptr : &stages.back();
  const Shape &shape = window.region.computed.shape();
  // A rough cost will do: images too large for the cache are always worth running in parallel.
  Dim cycles = element_count(window.region.fusion_root().operands()[0].shape());
  RowSplit split{shape[2],         1, shape[1], {1, min_segment_pixels}, ring_filling_cost,
                 segment_halo_cost};
  RowBlocks segments(shape[2], split.tile_rows, window.allow_row_split(split));

  window.for_each_tile(shape[0] * shape[1], cycles, [&](const Value &tile) {
    auto [rest, row] = split_index(tile, shape[1]);
    auto [image, segment] = segments.locate(rest);
    auto [first_pixel, pixels] = segments.rows_of(segment);
    auto emit_window = [&](const StagePart &part) {
      if (has_producer) return emit_window_after(stages[0], window, {tile, image, row}, part);
      emit_window_row(window, Position().at(0, image).at(1, row), 0, part);
    };
    StagePart own{first_pixel, first_pixel + pixels};
    if (!consumer) return emit_window(own);
    HeldRows result(window, 1);
    for (Kernel *side : {&window, consumer})
      side->hold(result.image, result.start, {result.pixel_step, 1});
    own.prepare = [&](const Value &first, const Value &end) { emit_window({first, end, true}); };
    emit_image_row(*consumer, image, row, own);
  });
}

} // namespace sartor::codegen::cpu
