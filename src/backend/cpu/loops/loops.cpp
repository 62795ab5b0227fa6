// The generic elementwise loop: any pointwise ops and lookups, over any strides.
#include "backend/cpu/generators.h"

#include "backend/cpu/expression.h"
#include "backend/cpu/loops/strided.h"
#include "backend/cpu/loops/transposing.h"
#include "support/integer.h"
#include "support/shape/polynomial.h"

namespace sartor::codegen::cpu {
namespace {

// Long rows are cut into work items of this many elements, so that threads can share a row.
constexpr int64_t tile_elements = 2048;
// The block in which an operand is transposed. Both sizes are whole vectors on every target.
constexpr int64_t patch_rows = 32;
constexpr int64_t patch_columns = 64;
constexpr int64_t patch_size = patch_rows * patch_columns;
constexpr int64_t min_paired_vectors = 4;

/// A work item is a 2-D patch, with vectors along its columns. Usually the columns are the
/// innermost axis, and the rows the next one.
class Loop {
public:
  Loop(Kernel &kernel, const Piece &piece)
      : kernel_(kernel), expression_(kernel, piece.value, piece.target.shape),
        output_{kernel.output().base, piece.target},
        writes_part_(piece.target.shape != kernel.region.store.shape),
        width_(kernel.target.lanes(piece.value.dtype())),
        outer_(merge_axes(piece.target.shape, axis_range(0, std::ssize(piece.target.shape)),
                          joined(expression_.views(), std::vector{output_.view}))),
        columns_(pop_innermost(outer_)) {
    if (has_short_rows()) {
      rows_ = std::exchange(columns_, pop_innermost(outer_));
    } else {
      bring_dense_axis_inwards();
      rows_ = pop_innermost(outer_);
    }
    joins_rows_ = can_join_rows();
    for (const Access &operand : expression_.operands())
      scratch_.push_back(needs_transposing(operand)
                             ? kernel.add_scratch(patch_size + width_, operand.base.dtype)
                             : Pointer());
    if (takes_pairs()) width_ *= 2;
  }

  void generate() {
    bool transposes = std::ranges::any_of(scratch_, &Pointer::handle);
    int64_t length = transposes ? patch_columns : tile_elements;
    Dim height = transposes ? patch_rows : Dim::max(tile_elements / Dim::max(columns_.size, 1), 1);
    if (joins_rows_) height = patch_columns / columns_.size * patch_rows;
    if (is_tiny(rows_)) height = rows_.size;
    Dim parts = ceil_divide(columns_.size, length);
    Dim blocks = ceil_divide(rows_.size, height);
    Dim vectors = total_size(outer_) * rows_.size * ceil_divide(columns_.size, width_);

    auto run_tile = [&](const Value &tile) {
      auto [rest, part] = split_index(tile, parts);
      auto [number, block] = split_index(rest, blocks);
      Span rows = Span::whole(kernel_.code, rows_);
      if (blocks != 1) {
        rows.begin = block * kernel_.code.size(height);
        rows.end = min(rows.begin + kernel_.code.size(height), rows.end);
      }
      run_patch({Position::of(number, outer_), rows, Span::part(columns_, part, length)});
    };
    kernel_.for_each_tile(total_size(outer_) * blocks * parts,
                          vectors * (expression_.cost() + (transposes ? 8 : 2)), run_tile);
  }

private:
  bool is_tiny(const MergedAxis &axis) const { return is_near_for_stores(axis.size, width_); }

  /// Whether to use vectors of two registers, which unrolls the loop and interleaves instructions.
  bool takes_pairs() const {
    return expression_.is_plain_along(columns_.axis, output_) &&
           !provably_at_most(columns_.size, min_paired_vectors * width_);
  }

  /// Whether the output interleaves a few rows: their elements alternate in memory, with no gaps.
  bool is_interleaved() const {
    return rows_.axis != no_axis && columns_.axis != no_axis && is_tiny(rows_) &&
           output_.view.strides[rows_.axis] == 1 &&
           output_.view.strides[columns_.axis] == rows_.size;
  }

  /// Whether the innermost axis would leave most lanes idle, and the next axis can be vectorised.
  bool has_short_rows() const {
    if (outer_.empty() || !is_tiny(columns_)) return false;
    const MergedAxis &next = outer_.back();
    auto is_near = [&](const StridedView &view) {
      return is_near_for_loads(view.strides[next.axis], width_);
    };
    return !is_tiny(next) && is_near_for_stores(output_.view.strides[next.axis], width_) &&
           std::ranges::all_of(expression_.views(), is_near);
  }

  /// Makes a transposed operand's contiguous axis the row axis, so that a patch uses all of each
  /// cache line that it reads.
  void bring_dense_axis_inwards() {
    for (const Access &operand : expression_.operands()) {
      auto dense = std::ranges::find_if(
          outer_, [&](const MergedAxis &axis) { return operand.view.strides[axis.axis] == 1; });
      if (dense == outer_.end() || operand.view.strides[columns_.axis] == 0) continue;
      std::rotate(dense, dense + 1, outer_.end());
      return;
    }
  }

  bool needs_transposing(const Access &operand) const {
    if (rows_.axis == no_axis || operand.view.strides[rows_.axis] != 1) return false;
    const Dim &stride = operand.view.strides[columns_.axis];
    return !is_near_for_loads(stride, width_) || (!is_tiny(rows_) && rows_.size == stride);
  }

  /// Whether rows are short, and only transposed operands keep them from merging into one axis, as
  /// with the gradient of a convolution's filters. Those operands are then transposed without gaps,
  /// so that vectors can run across the rows.
  bool can_join_rows() const {
    if (rows_.axis == no_axis || writes_part_ || is_tiny(rows_) || !columns_.size.is_constant() ||
        columns_.size.value() >= patch_columns || width_ > patch_rows ||
        expression_.views().size() != expression_.operands().size())
      return false;
    auto merges = [&](const Access &x) {
      return x.view.strides[rows_.axis] == x.view.strides[columns_.axis] * columns_.size;
    };
    auto is_transposed = [&](const Access &x) {
      return needs_transposing(x) && kernel_.target.lanes(x.base.dtype) == width_;
    };
    const std::vector<Access> &operands = expression_.operands();
    return merges(output_) && std::ranges::any_of(operands, is_transposed) &&
           std::ranges::all_of(operands, [&](auto &x) { return merges(x) || is_transposed(x); });
  }

  /// The output from the start of a row. Its offset and outer strides are kernel arguments, so that
  /// pieces of one shape share a kernel, wherever they lie in their results.
  Access output_row(const Position &start) const {
    Code &code = kernel_.code;
    const StridedView &view = output_.view;
    Pointer first = output_.base + code.size_argument(view.offset);
    for (const auto &[axis, index] : start.indices)
      first = first + index * code.size_argument(view.strides[axis]);
    return {first, {view.shape, view.strides}};
  }

  void run_patch(const Patch &patch) {
    std::vector<Access> operands = expression_.operands();
    for (size_t i = 0; i < operands.size(); ++i)
      if (scratch_[i].handle)
        operands[i] = transpose_patch(operands[i], patch, scratch_[i],
                                      joins_rows_ ? columns_.size.value() : patch_columns,
                                      kernel_.target.lanes(scratch_[i].dtype));
    auto emit = [&](const Value &row, const Value &column, const Lanes &lanes) {
      Position start = patch.start.at(rows_.axis, row), position = start.at(columns_.axis, column);
      Value value = expression_.emit_from(operands, position, lanes);
      if (writes_part_ && !is_interleaved())
        store(output_row(start), Position().at(columns_.axis, column), lanes, value);
      else
        store(output_, position, lanes, value);
    };
    Code &code = kernel_.code;
    if (joins_rows_) {
      int64_t length = columns_.size.value();
      Span all{
          {rows_.size * length, columns_.axis}, patch.rows.begin * length, patch.rows.end * length};
      return for_each_vector(all, width_, std::bind_front(emit, code.size(0)));
    }
    if (!is_interleaved())
      return code.loop(patch.rows.begin, patch.rows.end, 1, [&](const Value &row) {
        for_each_vector(patch.columns, width_, std::bind_front(emit, row));
      });
    for_each_vector(patch.columns, width_, [&](const Value &column, const Lanes &lanes) {
      int64_t rows = rows_.size.value();
      if (lanes.mask)
        return code.loop(0, rows, 1, [&](const Value &row) { emit(row, column, lanes); });
      Position first = patch.start.at(columns_.axis, column);
      Values vectors;
      for (int64_t row = 0; row < rows; ++row)
        vectors.push_back(splat(
            expression_.emit_from(operands, first.at(rows_.axis, code.size(row)), lanes), width_));
      store_interleaved(output_.base + first.offset_in(code, output_.view), vectors);
    });
  }

  Kernel &kernel_;
  Expression expression_;
  Access output_;
  /// Whether the piece is only a part of the result, as in a concatenation or a padding.
  bool writes_part_;
  bool joins_rows_ = false;
  int width_;
  MergedAxes outer_;
  MergedAxis columns_, rows_;
  /// The buffer for each operand of the expression; null unless the operand is transposed.
  std::vector<Pointer> scratch_;
};

} // namespace

void generate_loop(Kernel &kernel, const Piece &piece) { Loop(kernel, piece).generate(); }

} // namespace sartor::codegen::cpu
