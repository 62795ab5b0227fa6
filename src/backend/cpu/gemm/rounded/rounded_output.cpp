#include "backend/cpu/gemm/rounded/rounded_output.h"

#include "backend/cpu/gemm/rounded/rounded_tensors.h"
#include "support/integer.h"

#include <numeric>

namespace sartor::codegen::cpu {
namespace {

// Whole rows are held in the L1 cache, and several of them share the cost of finding the scales.
constexpr int64_t held_floats = 6144, min_held_rows = 4;
constexpr int64_t rounding_cycles_per_vector = 3;

Pointer add_balance(Kernel &kernel, const RoundedTensors::Reader &reader) {
  constexpr int64_t nr = 64;
  const Weights &weights = reader.weights;
  int64_t k = weights.k().value();
  auto write = [=](const std::vector<Array> &sources, std::byte *bytes) {
    std::vector<float> floats(k * nr);
    auto read = [&](int64_t panel) {
      read_float_panel(sources[0], weights, panel, nr, floats);
      return floats.data();
    };
    write_balance(k, ceil_divide(weights.columns().value(), nr), nr, read,
                  reinterpret_cast<float *>(bytes));
  };
  const StridedView &view = weights.view;
  return kernel.add_constant({k * dtype_size(DType::float32),
                              {reader.constant},
                              write,
                              nullptr,
                              layout_key("balance", view.shape, view.strides, view.offset)},
                             DType::float32);
}

} // namespace

std::unique_ptr<RoundedOutput> RoundedOutput::of(Kernel &kernel, const Dim &max_rows,
                                                 int64_t column_step) {
  if (!kernel.rounded_tensors().reader_of(kernel.region.stitched)) return nullptr;
  return std::make_unique<RoundedOutput>(kernel, max_rows, column_step);
}

std::unique_ptr<RoundedOutput> RoundedOutput::of_whole_rows(Kernel &kernel) {
  if (!kernel.rounded_tensors().reader_of(kernel.region.stitched)) return nullptr;
  int64_t lanes = kernel.target.lanes(DType::float32);
  int64_t k = round_up(kernel.region.computed.dim(-1).value(), lanes);
  return of(kernel, std::min(std::max(held_floats / k, min_held_rows), lanes), k);
}

RoundedOutput::RoundedOutput(Kernel &kernel, const Dim &max_rows, int64_t column_step)
    : kernel_(kernel), blocks_(kernel.region.computed.dim(-1)), max_rows_(max_rows),
      rows_(element_count(
          sublist(kernel.region.computed.shape(), 0, kernel.region.computed.rank() - 1))),
      part_columns_(std::min(std::lcm(blocks_.length, column_step),
                             round_up(blocks_.k.value(), column_step))),
      result_(blocks_, rows_, kernel.output().base), quantizer_(kernel),
      balance_(add_balance(kernel, *kernel.rounded_tensors().reader_of(kernel.region.stitched))),
      floats_(kernel.add_scratch(max_rows * part_columns_, DType::float32)) {
  Shape held = kernel.region.computed.shape();
  held.back() = part_columns_;
  kernel.hold(kernel.region.stitched.result(), floats_, row_major_strides(held));
}

int64_t RoundedOutput::parts() const { return ceil_divide(blocks_.k.value(), part_columns_); }

Pointer RoundedOutput::base_for(const Value &first_row, const Value &part) const {
  return floats_ + (first_row + part) * -part_columns_;
}

void RoundedOutput::round(const Value &first_row, const Value &count, const Value &part) const {
  Code &code = kernel_.code;
  int lanes = kernel_.target.lanes(DType::float32);
  int64_t part_blocks = ceil_divide(part_columns_, blocks_.length);
  Value first_block = part * part_blocks;
  Value end_block = min(first_block + part_blocks, code.size(blocks_.count));
  Pointer base = base_for(code.size(0), part);
  code.loop(0, count, lanes, [&](const Value &first) {
    code.loop(first_block, end_block, 1, [&](const Value &block) {
      quantizer_.quantize(
          blocks_, block,
          {min(count - first, lanes),
           [&](const Value &row) { return base + (first + row) * part_columns_; },
           [&](const Value &) { return balance_; },
           [&](const Value &row) { return result_.values_at(block, first_row + first + row); },
           result_.scales_at(block, first_row + first)});
    });
  });
}

void RoundedOutput::compute_rows(const Value &first, const Value &end, Epilogue &epilogue,
                                 const RowRange &compute) const {
  Code &code = kernel_.code;
  code.loop(first, end, code.size(max_rows_), [&](const Value &row) {
    Value run_end = min(row + code.size(max_rows_), end);
    epilogue.store_at(base_for(row, code.size(0)));
    compute(row, run_end);
    round(row, run_end - row, code.size(0));
  });
}

void RoundedOutput::generate_rows(const Dim &cycles, Epilogue &epilogue,
                                  const RowRange &compute) const {
  Code &code = kernel_.code;
  Dim vectors = rows_ * (part_columns_ / kernel_.target.lanes(DType::float32));
  kernel_.for_each_tile(ceil_divide(rows_, max_rows_),
                        cycles + vectors * rounding_cycles_per_vector, [&](const Value &tile) {
                          Value first = tile * code.size(max_rows_);
                          compute_rows(first, min(first + code.size(max_rows_), code.size(rows_)),
                                       epilogue, compute);
                        });
}

void generate_rounded_loop(Kernel &kernel) {
  Code &code = kernel.code;
  std::unique_ptr<RoundedOutput> output = RoundedOutput::of_whole_rows(kernel);
  Epilogue epilogue(kernel);
  const Shape &shape = kernel.region.computed.shape();
  int64_t last = std::ssize(shape) - 1;
  int lanes = kernel.target.lanes(DType::float32);
  MergedAxes rows = merge_axes(shape, axis_range(0, last), epilogue.views());
  auto compute = [&](const Value &first, const Value &end) {
    code.loop(first, end, 1, [&](const Value &row) {
      Position start = Position::of(row, rows);
      for_each_vector(Span::whole(code, {shape.back(), last}), lanes,
                      [&](const Value &column, const Lanes &where) {
                        epilogue.emit(start.at(last, column), where, {});
                      });
    });
  };
  output->generate_rows(element_count(shape) * epilogue.cost() / lanes, epilogue, compute);
}

} // namespace sartor::codegen::cpu
