// The generic elementwise loop: any pointwise ops and lookups, over any strides.
#include "backend/cpu/generators.h"

#include "backend/cpu/expression.h"
#include "backend/cpu/loops/strided.h"
#include "backend/cpu/loops/transposing.h"
#include "support/integer.h"
#include "support/shape/polynomial.h"

#include <bit>
#include <deque>

namespace sartor::codegen::cpu {
namespace {

// Long rows are cut into work items of this many elements, so that threads can share a row.
constexpr int64_t tile_elements = 2048;
// Where a vector costs this many cycles, as with several gathers, smaller work items repay their
// setup, and give threads more equal shares.
constexpr int64_t costly_vector_cycles = 48, costly_tile_elements = 1024;
// The block in which an operand is transposed. Both sizes are whole vectors on every target.
constexpr int64_t patch_rows = 32;
constexpr int64_t patch_columns = 64;
constexpr int64_t patch_size = patch_rows * patch_columns;
constexpr int64_t min_paired_vectors = 4;
constexpr int64_t min_long_ratio = 8;
// A scatter instruction, which writes a cache line for each lane.
constexpr int scatter_cycles = 48;

/// One value that a loop computes, and where it goes.
struct LoopStage {
  LoopStage(Kernel &kernel, const Piece &piece)
      : expression(kernel, piece.value, piece.target.shape),
        output{kernel.output().base, piece.target} {}

  Expression expression;
  Access output;
  /// For each operand of the expression, its place among the loop's operands.
  std::vector<size_t> operands;
};

/// A work item is a 2-D patch, with vectors along its columns. Usually the columns are the
/// innermost axis, and the rows the next one.
class Loop {
public:
  /// All pieces have the same target view, each in the result of its own kernel.
  Loop(std::span<Kernel> kernels, std::span<const Piece> pieces)
      : kernel_(kernels[0]), target_(pieces[0].target),
        writes_part_(target_.shape != kernel_.region.store.shape),
        width_(kernel_.target.lanes(pieces[0].value.dtype())) {
    for (size_t i = 0; i < pieces.size(); ++i) add_stage(kernels[i], pieces[i]);
    outer_ = merge_axes(target_.shape, axis_range(0, std::ssize(target_.shape)),
                        joined(views_, std::vector{target_}));
    columns_ = pop_innermost(outer_);
    if (has_short_rows()) {
      rows_ = std::exchange(columns_, pop_innermost(outer_));
    } else {
      bring_dense_axis_inwards();
      rows_ = pop_innermost(outer_);
    }
    joins_rows_ = can_join_rows();
    for (const Access &operand : operands_)
      scratch_.push_back(needs_transposing(operand)
                             ? kernel_.add_scratch(patch_size + width_, operand.base.dtype)
                             : Pointer());
    if (takes_pairs()) width_ *= 2;
    if (columns_.axis != no_axis && target_.strides[columns_.axis] != 1 &&
        !is_near_for_stores(target_.strides[columns_.axis], width_))
      cost_ += scatter_cycles;
  }

  void generate() {
    bool transposes = std::ranges::any_of(scratch_, &Pointer::handle);
    int64_t elements = cost_ >= costly_vector_cycles ? costly_tile_elements : tile_elements;
    int64_t length = transposes ? patch_columns : elements;
    Dim height = transposes ? patch_rows : Dim::max(elements / Dim::max(columns_.size, 1), 1);
    if (joins_rows_) height = patch_columns / columns_.size * patch_rows;
    if (is_tiny(rows_)) height = rows_.size;
    if (is_tiny(rows_) && rows_.size != 1 && !transposes && elements == costly_tile_elements)
      length = elements / static_cast<int64_t>(std::bit_ceil<uint64_t>(rows_.size.value()));
    Dim parts = ceil_divide(columns_.size, length);
    Dim blocks = ceil_divide(rows_.size, height);
    Dim vectors = total_size(outer_) * rows_.size * ceil_divide(columns_.size, width_);
    // Threads divide a transpose's much longer axis, such as the pixels and not the channels. The
    // kernels before and after it mostly do too, so the data stays in each thread's cache.
    bool shares_columns =
        transposes && !joins_rows_ && provably_at_most(rows_.size * min_long_ratio, columns_.size);

    auto run_tile = [&](const Value &tile) {
      auto [rest, inner] = split_index(tile, shares_columns ? blocks : parts);
      auto [number, outer] = split_index(rest, shares_columns ? parts : blocks);
      const Value &block = shares_columns ? inner : outer, &part = shares_columns ? outer : inner;
      Span rows = Span::whole(kernel_.code, rows_);
      if (blocks != 1) {
        rows.begin = block * kernel_.code.size(height);
        rows.end = min(rows.begin + kernel_.code.size(height), rows.end);
      }
      run_patch({Position::of(number, outer_), rows, Span::part(columns_, part, length)});
    };
    kernel_.for_each_tile(total_size(outer_) * blocks * parts,
                          vectors * (cost_ + (transposes ? 8 : 2)), run_tile);
  }

private:
  void add_stage(Kernel &kernel, const Piece &piece) {
    LoopStage &stage = stages_.emplace_back(kernel, piece);
    const Expression &expression = stage.expression;
    views_ = joined(std::move(views_), expression.views());
    cost_ += expression.cost();
    has_lookups_ = has_lookups_ || expression.views().size() > expression.operands().size();
    for (const Access &operand : expression.operands()) {
      auto same = std::ranges::find_if(operands_, [&](const Access &other) {
        return other.base.handle == operand.base.handle &&
               other.view.strides == operand.view.strides &&
               other.view.offset == operand.view.offset;
      });
      stage.operands.push_back(same - operands_.begin());
      if (same == operands_.end()) operands_.push_back(operand);
    }
  }

  bool is_tiny(const MergedAxis &axis) const { return is_near_for_stores(axis.size, width_); }

  /// Whether to use vectors of two registers, which unrolls the loop and interleaves instructions.
  bool takes_pairs() const {
    auto is_plain = [&](const LoopStage &stage) {
      return stage.expression.is_plain_along(columns_.axis, stage.output);
    };
    return std::ranges::all_of(stages_, is_plain) &&
           !provably_at_most(columns_.size, min_paired_vectors * width_);
  }

  /// Whether the output interleaves a few rows: their elements alternate in memory, with no gaps.
  bool is_interleaved() const {
    return rows_.axis != no_axis && columns_.axis != no_axis && is_tiny(rows_) &&
           target_.strides[rows_.axis] == 1 && target_.strides[columns_.axis] == rows_.size;
  }

  /// Whether the innermost axis would leave most lanes idle, and the next axis can be vectorised.
  bool has_short_rows() const {
    if (outer_.empty() || !is_tiny(columns_)) return false;
    const MergedAxis &next = outer_.back();
    auto is_near = [&](const StridedView &view) {
      return is_near_for_loads(view.strides[next.axis], width_);
    };
    return !is_tiny(next) && is_near_for_stores(target_.strides[next.axis], width_) &&
           std::ranges::all_of(views_, is_near);
  }

  /// Makes a transposed operand's contiguous axis the row axis, so that a patch uses all of each
  /// cache line that it reads.
  void bring_dense_axis_inwards() {
    for (const Access &operand : operands_) {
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
        columns_.size.value() >= patch_columns || width_ > patch_rows || has_lookups_)
      return false;
    auto merges = [&](const StridedView &view) {
      return view.strides[rows_.axis] == view.strides[columns_.axis] * columns_.size;
    };
    auto is_transposed = [&](const Access &x) {
      return needs_transposing(x) && kernel_.target.lanes(x.base.dtype) == width_;
    };
    return merges(target_) && std::ranges::any_of(operands_, is_transposed) &&
           std::ranges::all_of(operands_,
                               [&](auto &x) { return merges(x.view) || is_transposed(x); });
  }

  /// The output from the start of a row. Its offset and outer strides are kernel arguments, so that
  /// pieces of one shape share a kernel, wherever they lie in their results.
  Access output_row(const Pointer &base, const Position &start) const {
    Code &code = kernel_.code;
    const StridedView &view = target_;
    Pointer first = base + code.size_argument(view.offset);
    for (const auto &[axis, index] : start.indices)
      first = first + index * code.size_argument(view.strides[axis]);
    return {first, {view.shape, view.strides}};
  }

  void run_patch(const Patch &patch) {
    std::vector<Access> operands = operands_;
    for (size_t i = 0; i < operands.size(); ++i)
      if (scratch_[i].handle)
        operands[i] = transpose_patch(operands[i], patch, scratch_[i],
                                      joins_rows_ ? columns_.size.value() : patch_columns,
                                      kernel_.target.lanes(scratch_[i].dtype));
    auto value_of = [&](const LoopStage &stage, const Position &position, const Lanes &lanes) {
      std::vector<Access> own;
      own.reserve(stage.operands.size());
      for (size_t place : stage.operands) own.push_back(operands[place]);
      return stage.expression.emit_from(own, position, lanes);
    };
    auto emit = [&](const Value &row, const Value &column, const Lanes &lanes) {
      Position start = patch.start.at(rows_.axis, row), position = start.at(columns_.axis, column);
      for (const LoopStage &stage : stages_) {
        Value value = value_of(stage, position, lanes);
        if (writes_part_ && !is_interleaved())
          store(output_row(stage.output.base, start), Position().at(columns_.axis, column), lanes,
                value);
        else
          store(stage.output, position, lanes, value);
      }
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
      for (const LoopStage &stage : stages_) {
        Values vectors;
        for (int64_t row = 0; row < rows; ++row)
          vectors.push_back(
              splat(value_of(stage, first.at(rows_.axis, code.size(row)), lanes), width_));
        store_interleaved(stage.output.base + first.offset_in(code, target_), vectors);
      }
    });
  }

  Kernel &kernel_;
  StridedView target_;
  std::deque<LoopStage> stages_;
  /// What all stages load directly, each once, and the strides of all their accesses.
  std::vector<Access> operands_;
  std::vector<StridedView> views_;
  int cost_ = 0;
  bool has_lookups_ = false;
  /// Whether the piece is only a part of the result, as in a concatenation or a padding.
  bool writes_part_;
  bool joins_rows_ = false;
  int width_;
  MergedAxes outer_;
  MergedAxis columns_, rows_;
  /// The buffer for each of `operands_`; null unless the operand is transposed.
  std::vector<Pointer> scratch_;
};

} // namespace

void generate_loop(Kernel &kernel, const Piece &piece) {
  Loop({&kernel, 1}, {&piece, 1}).generate();
}

void generate_joined_loop(std::span<Kernel> stages) {
  std::vector<Piece> pieces;
  for (const Kernel &stage : stages) pieces.push_back({stage.region.computed, stage.region.store});
  Loop(stages, pieces).generate();
}

} // namespace sartor::codegen::cpu
