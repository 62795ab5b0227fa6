// Softmax, log softmax, layer norm and RMS norm: several passes over each row, which is kept in
// scratch between passes.
#include "backend/cpu/generators.h"

#include "backend/common/vector_math.h"
#include "backend/cpu/expression.h"
#include "backend/cpu/fusion_groups.h"
#include "backend/cpu/gemm/rounded/rounded_output.h"
#include "backend/cpu/pointwise.h"
#include "support/integer.h"

namespace sartor::codegen::cpu {
namespace {

// Each pass covers a group of rows, so that the CPU overlaps the latency of short rows' final
// reductions.
constexpr int64_t group_elements = 2048;
constexpr int64_t max_group_rows = 8;
// A pass up to this cost per vector is unrolled, or its one accumulator's latency would limit it.
constexpr int max_unrolled_cost = 8;
constexpr int fold_unroll = 4;
constexpr int layer_norm_cost = 4;

class RowPasses {
public:
  using Transform = std::function<Value(const Value &)>;
  using Fold = std::function<Value(Value total, Value term)>;

  RowPasses(Kernel &kernel, const Tensor &x)
      : kernel_(kernel), code_(kernel.code), input_(kernel, x, x.shape()),
        rounded_output_(RoundedOutput::of_whole_rows(kernel)), epilogue_(kernel), dtype_(x.dtype()),
        width_(kernel.target.lanes(dtype_)),
        row_{x.dim(-1), x.dim(-1) == 1 ? no_axis : x.rank() - 1},
        rows_(merge_axes(x.shape(), axis_range(0, x.rank() - 1),
                         joined(input_.views(), epilogue_.views()))),
        saved_size_(round_up(row_.size, width_)),
        group_(Dim::max(Dim::min(group_elements / Dim::max(saved_size_, 1), max_group_rows), 1)),
        saved_rows_(kernel.add_scratch(saved_size_ * group_, dtype_)),
        notes_(kernel.add_scratch(max_group_rows, dtype_)) {}

  Dim cycles(int cost) const {
    Dim vectors = total_size(rows_) * (ceil_divide(row_.size, width_) + 2);
    return vectors * (input_.cost() + cost + epilogue_.cost());
  }

  /// Makes each group of rows a work item.
  void for_each_group(int cost, const std::function<void()> &body) {
    if (rounded_output_)
      return rounded_output_->generate_rows(cycles(cost), epilogue_, groups(body));
    Dim count = total_size(rows_);
    kernel_.for_each_tile(ceil_divide(count, group_), cycles(cost), [&](const Value &tile) {
      start_group(tile * code_.size(group_), code_.size(count));
      body();
    });
  }

  void for_each_group(const Value &first, const Value &end, const std::function<void()> &body) {
    if (rounded_output_) return rounded_output_->compute_rows(first, end, epilogue_, groups(body));
    groups(body)(first, end);
  }

  void for_each_group(const StageRows &stage, const std::function<void()> &body) {
    int64_t rank = std::ssize(kernel_.region.computed.shape());
    outer_ = stage.outer;
    rows_ = {{kernel_.region.computed.dim(-2), rank - 2}};
    for_each_group(stage.first, stage.end, body);
  }

  /// Emits one pass over the group's rows. `body` receives the scalar that the previous pass
  /// returned for the row, and may return a new one.
  void pass(const std::function<Value(const Value &noted)> &body) {
    code_.loop(0, group_rows_, 1, [&](const Value &row_in_group) {
      start_ = outer_ + Position::of(first_row_ + row_in_group, rows_);
      saved_ = saved_rows_ + row_in_group * code_.size(saved_size_);
      if (Value note = body((notes_ + row_in_group).load())) (notes_ + row_in_group).store(note);
    });
  }

  /// Computes the input row, and reduces it with `fold`.
  Value read(const Value &identity, const Fold &fold) {
    return fold_row(identity, fold, input_.cost(), [&](const Value &index, const Lanes &lanes) {
      Value x = input_at(index, lanes);
      return is_read_again() ? x : save(index, x);
    });
  }

  /// Computes the input row, saves it to scratch, and returns the sum of `term` over it.
  Value read_sum(const Transform &term) {
    return fold_row(zero(), std::plus(), input_.cost(),
                    [&](const Value &index, const Lanes &lanes) {
                      return term(save(index, input_at(index, lanes)));
                    });
  }

  /// Saves `transform` of the row to scratch, and returns the sum of `term` over the saved values.
  Value update(int cost, const Transform &transform, const Transform &term) {
    return fold_row(zero(), std::plus(), cost, [&](const Value &index, const Lanes &lanes) {
      Value x = is_read_again() ? input_at(index, lanes) : (saved_ + index).load(width_);
      return term(save(index, transform(x)));
    });
  }

  Value sum_saved(const Transform &term) {
    return fold_row(zero(), std::plus(), 1, [&](const Value &index, const Lanes &) {
      return term((saved_ + index).load(width_));
    });
  }

  /// Passes `transform` of the saved row to the epilogue.
  Value write(const Transform &transform) {
    for_each_vector(Span::whole(code_, row_), width_, [&](const Value &index, const Lanes &lanes) {
      epilogue_.emit(start_.at(row_.axis, index), lanes, transform((saved_ + index).load(width_)));
    });
    return {};
  }

  Value write_times(const Value &factor) {
    return write([&](const Value &x) { return x * factor; });
  }

  Value zero() { return code_.number(0, dtype_, width_); }
  Value length() { return convert(code_.size(row_.size), dtype_); }

private:
  bool is_read_again() const { return input_.cost() == 1; }

  RowRange groups(const std::function<void()> &body) {
    return [this, body](const Value &first, const Value &end) {
      code_.loop(first, end, code_.size(group_), [&](const Value &row) {
        start_group(row, end);
        body();
      });
    };
  }

  void start_group(const Value &first, const Value &end) {
    first_row_ = first;
    group_rows_ = min(end - first, code_.size(group_));
  }

  Value input_at(const Value &index, const Lanes &lanes) const {
    return splat(input_.emit(start_.at(row_.axis, index), lanes), width_);
  }

  Value save(const Value &index, const Value &x) const {
    (saved_ + index).store(x);
    return x;
  }

  Value fold_row(const Value &identity, const Fold &fold, int cost,
                 const std::function<Value(const Value &, const Lanes &)> &term) {
    Values total{splat(identity, width_)};
    Span span = Span::whole(code_, row_);
    if (cost <= max_unrolled_cost) {
      int64_t step = int64_t{fold_unroll} * width_;
      span.begin = code_.size(row_.size / step * step);
      total = code_.loop(0, span.begin, step, total, [&](const Value &index, const Values &sum) {
        Values terms;
        for (int i = 0; i < fold_unroll; ++i)
          terms.push_back(term(index + i * width_, {row_.axis, width_}));
        Value low = fold(terms[0], terms[1]);
        return Values{fold(sum[0], fold(low, fold(terms[2], terms[3])))};
      });
    }
    auto add_term = [&](const Value &index, const Lanes &lanes, const Values &sum) {
      Value folded = fold(sum[0], term(index, lanes));
      return Values{lanes.mask ? select(lanes.mask, folded, sum[0]) : folded};
    };
    return fold_lanes(for_each_vector(span, width_, total, add_term)[0], fold);
  }

  Kernel &kernel_;
  Code &code_;
  Expression input_;
  std::unique_ptr<RoundedOutput> rounded_output_;
  Epilogue epilogue_;
  DType dtype_;
  int width_;
  MergedAxis row_;
  MergedAxes rows_;
  Dim saved_size_, group_;
  Pointer saved_rows_, notes_;
  /// The position of the group and of the row that are being emitted.
  Position outer_, start_;
  Value first_row_, group_rows_;
  Pointer saved_;
};

/// Finds each row's maximum. That may drop a NaN, but the NaN returns through exp and the sum.
void note_largest(RowPasses &rows, const Value &lowest) {
  rows.pass([&](const Value &) {
    return rows.read(lowest, [](Value total, Value x) { return max(x, total); });
  });
}

void softmax_passes(RowPasses &rows, const Value &lowest, double min_argument) {
  note_largest(rows, lowest);
  rows.pass([&](const Value &largest) {
    auto power = [&](const Value &x) { return exp_of_negative(x - largest, min_argument); };
    return 1 / rows.update(max_unrolled_cost + 1, power, std::identity());
  });
  rows.pass([&](const Value &factor) { return rows.write_times(factor); });
}

void layer_norm_passes(RowPasses &rows, double epsilon) {
  rows.pass([&](const Value &) { return rows.read(rows.zero(), std::plus()) / rows.length(); });
  // Centring first keeps a large mean from cancelling the variance.
  rows.pass([&](const Value &mean) {
    Value squares = rows.update(
        2, [&](const Value &x) { return x - mean; }, [](const Value &x) { return x * x; });
    return 1 / apply(Builtin::sqrt, squares / rows.length() + epsilon);
  });
  rows.pass([&](const Value &factor) { return rows.write_times(factor); });
}

void rms_norm_passes(RowPasses &rows, double epsilon) {
  rows.pass([&](const Value &) {
    Value squares = rows.read_sum([](const Value &x) { return x * x; });
    return 1 / apply(Builtin::sqrt, squares / rows.length() + epsilon);
  });
  rows.pass([&](const Value &factor) { return rows.write_times(factor); });
}

Value lowest_of(Code &code, DType dtype) {
  return Accumulator{ReduceKind::max}.identity(code, dtype, 0);
}

} // namespace

void generate_softmax(Kernel &kernel, const ops::Softmax &op) {
  RowPasses rows(kernel, op.x);
  rows.for_each_group(
      12, [&] { softmax_passes(rows, lowest_of(kernel.code, op.x.dtype()), min_exp_argument); });
}

void generate_log_softmax(Kernel &kernel, const ops::LogSoftmax &op) {
  RowPasses rows(kernel, op.x);
  rows.for_each_group(16, [&] {
    note_largest(rows, lowest_of(kernel.code, op.x.dtype()));
    // The largest term, 1, stays out of the sum: added to it, the small terms would round away.
    rows.pass([&](const Value &largest) {
      return rows.update(
          max_unrolled_cost + 1, [&](const Value &x) { return x - largest; },
          [](const Value &x) {
            return select(equal_to(x, 0), 0, exp_of_negative(x, min_exp_argument));
          });
    });
    rows.pass([&](const Value &lesser_terms) {
      Value largest_terms =
          rows.sum_saved([](const Value &x) { return convert(equal_to(x, 0), x.dtype); });
      return log_of_one_plus(lesser_terms + (largest_terms - 1));
    });
    rows.pass([&](const Value &logarithm) {
      return rows.write([&](const Value &x) { return x - logarithm; });
    });
  });
}

void generate_layer_norm(Kernel &kernel, const ops::LayerNormCore &op) {
  RowPasses rows(kernel, op.x);
  rows.for_each_group(layer_norm_cost, [&] { layer_norm_passes(rows, op.epsilon); });
}

void generate_rms_norm(Kernel &kernel, const ops::RmsNormCore &op) {
  RowPasses rows(kernel, op.x);
  rows.for_each_group(layer_norm_cost, [&] { rms_norm_passes(rows, op.epsilon); });
}

void generate_normed_matmul(Kernel &matmul, Kernel &norm) {
  auto op = ops::LayerNormCore::read(norm.region.fusion_root().args());
  RowPasses rows(norm, op.x);
  generate_contraction_by_rows(
      matmul, rows.cycles(layer_norm_cost), [&](const Value &first, const Value &end) {
        rows.for_each_group(first, end, [&] { layer_norm_passes(rows, op.epsilon); });
      });
}

void emit_score_rows(Kernel &stage, const StageRows &rows) {
  Code &code = stage.code;
  const Tensor &result = stage.region.computed;
  if (stage.region.root) {
    Tensor x = stage.region.fusion_root().operands()[0];
    RowPasses passes(stage, x);
    passes.for_each_group(rows, [&] {
      softmax_passes(passes, lowest_of(code, x.dtype()), min_attention_exp_argument);
    });
    return;
  }
  Epilogue epilogue(stage);
  int64_t last = result.rank() - 1;
  code.loop(rows.first, rows.end, 1, [&](const Value &row) {
    for_each_vector(Span::whole(code, {result.dim(-1), last}), stage.target.lanes(result.dtype()),
                    [&](const Value &index, const Lanes &lanes) {
                      epilogue.emit(rows.outer.at(last - 1, row).at(last, index), lanes, {});
                    });
  });
}

} // namespace sartor::codegen::cpu
