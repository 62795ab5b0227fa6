// Depth-first convolution fusion: a depthwise convolution or a pool, with the convolution before
// it, the 1x1 convolution after it, or both. A work item is one output row. The producer's rows are
// kept in a ring buffer, so a thread that continues with the next row computes only the new ones.
#include "backend/cpu/fusion_groups.h"

#include "backend/cpu/generators.h"
#include "passes/layout/windows.h"
#include "support/integer.h"

namespace sartor::codegen::cpu {
namespace {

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

void emit_image_row(Kernel &stage, const Value &image, const Value &row) {
  const Dim &pixels = stage.region.computed.dim(2);
  emit_contraction(stage, {Position().at(0, image).at(1, row), stage.code.size(0),
                           stage.code.size(pixels), Dim::max(pixels, 1)});
}

/// Fills the ring buffer with the input rows that output `row` needs, and returns its size in rows.
int64_t fill_ring(Kernel &producer, Kernel &window, const Value &tile, const Value &image,
                  const Value &row) {
  Code &code = producer.code;
  WindowAxis axis = window_axes(window.region.fusion_root())[0];
  HeldRows ring(producer, axis.span());
  window.hold(ring.image, ring.start, {ring.row_step, ring.pixel_step, 1});

  Value top = row * axis.stride - code.size(axis.before);
  Value goes_on = equal_to(producer.exchange_memo(tile), tile - 1);
  Value kept = code.size(std::max<int64_t>(axis.span() - axis.stride, 0));
  Value first = max(top + select(goes_on & (0 < row), kept, 0), 0);
  code.loop(first, min(top + axis.span(), code.size(axis.input)), 1, [&](const Value &next) {
    Value slot = split_index(next, axis.span()).second;
    producer.hold(ring.image, ring.start + slot * code.size(ring.row_step), {ring.pixel_step, 1});
    emit_image_row(producer, image, next);
  });
  return axis.span();
}

} // namespace

void generate_depth_first(std::span<Kernel> stages) {
  bool has_producer = !is_depthwise(stages[0].region.fusion_root());
  Kernel &window = stages[has_producer ? 1 : 0];
  Kernel *consumer = &window == &stages.back() ? nullptr : &stages.back();
  const Shape &shape = window.region.computed.shape();
  // A rough cost will do: images too large for the cache are always worth running in parallel.
  Dim cycles = element_count(window.region.fusion_root().operands()[0].shape());

  window.for_each_tile(shape[0] * shape[1], cycles, [&](const Value &tile) {
    auto [image, row] = split_index(tile, shape[1]);
    int64_t ring_rows = has_producer ? fill_ring(stages[0], window, tile, image, row) : 0;
    if (consumer) {
      HeldRows result(window, 1);
      for (Kernel *side : {&window, consumer})
        side->hold(result.image, result.start, {result.pixel_step, 1});
    }
    emit_window_row(window, Position().at(0, image).at(1, row), ring_rows);
    if (consumer) emit_image_row(*consumer, image, row);
  });
}

} // namespace sartor::codegen::cpu
