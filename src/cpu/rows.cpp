// Softmax and layer norm: several passes over each row, which waits in scratch between them.
#include "cpu/generators.h"

#include "base/integer.h"
#include "cpu/expression.h"
#include "cpu/vector_math.h"

namespace sartor::cpu {
namespace {

class RowPasses {
public:
  using Transform = std::function<Value(const Value &)>;
  using Fold = std::function<Value(Value total, Value term)>;

  RowPasses(Kernel &kernel, const Tensor &x)
      : kernel_(kernel), code_(kernel.code), input_(kernel, x, x.shape()), epilogue_(kernel),
        dtype_(x.dtype()), width_(kernel.target.lanes(dtype_)),
        row_{x.dim(-1), x.dim(-1) == 1 ? no_axis : x.rank() - 1},
        rows_(merge_axes(x.shape(), axis_range(0, x.rank() - 1),
                         joined(input_.views(), epilogue_.views()))),
        saved_(kernel.add_scratch(round_up(row_.size, width_), dtype_)) {}

  void for_each_row(int cost, const std::function<void()> &body) {
    Dim vectors = total_size(rows_) * (ceil_divide(row_.size, width_) + 2);
    kernel_.for_each_tile(total_size(rows_), vectors * (input_.cost() + cost + epilogue_.cost()),
                          [&](const Value &tile) {
                            start_ = Position::of(tile, rows_);
                            body();
                          });
  }

  /// Computes the row, saves it, and folds it.
  Value read(const Value &identity, const Fold &fold) {
    return fold_row(identity, fold, [&](const Value &index, const Lanes &lanes) {
      return save(index, splat(input_.emit(start_.at(row_.axis, index), lanes), width_));
    });
  }

  /// Replaces the saved row by `transform` of it, and sums `term` of that.
  Value update(const Transform &transform, const Transform &term) {
    return fold_row(zero(), std::plus(), [&](const Value &index, const Lanes &) {
      return term(save(index, transform((saved_ + index).load(width_))));
    });
  }

  /// Hands the saved row, times `factor`, to the epilogue.
  void write(const Value &factor) {
    for_each_vector(Span::whole(code_, row_), width_, [&](const Value &index, const Lanes &lanes) {
      epilogue_.emit(start_.at(row_.axis, index), lanes, (saved_ + index).load(width_) * factor);
    });
  }

  Value zero() { return code_.number(0, dtype_, width_); }
  Value length() { return convert(code_.size(row_.size), dtype_); }

private:
  Value save(const Value &index, const Value &x) const {
    (saved_ + index).store(x);
    return x;
  }

  Value fold_row(const Value &identity, const Fold &fold,
                 const std::function<Value(const Value &, const Lanes &)> &term) {
    auto add_term = [&](const Value &index, const Lanes &lanes, const Values &total) {
      Value folded = fold(total[0], term(index, lanes));
      return Values{lanes.mask ? choose(lanes.mask, folded, total[0]) : folded};
    };
    Values total =
        for_each_vector(Span::whole(code_, row_), width_, {splat(identity, width_)}, add_term);
    return fold_lanes(total[0], fold);
  }

  Kernel &kernel_;
  Code &code_;
  Expression input_;
  Epilogue epilogue_;
  DType dtype_;
  int width_;
  MergedAxis row_;
  MergedAxes rows_;
  Pointer saved_;
  Position start_;
};

} // namespace

void generate_softmax(Kernel &kernel, const ops::Softmax &op) {
  RowPasses rows(kernel, op.x);
  rows.for_each_row(12, [&] {
    // The max may drop a NaN: it comes back through exp and the sum.
    Value lowest = Accumulator{"max"}.identity(kernel.code, op.x.dtype(), 0);
    Value largest = rows.read(lowest, [](Value total, Value x) { return greater_of(x, total); });
    Value total =
        rows.update([&](const Value &x) { return vector_exp(x - largest); }, std::identity());
    rows.write(1 / total);
  });
}

void generate_standardize(Kernel &kernel, const ops::Standardize &op) {
  RowPasses rows(kernel, op.x);
  rows.for_each_row(4, [&] {
    Value sum = rows.read(rows.zero(), std::plus());
    Value mean = sum / rows.length();
    // Centring first keeps a large mean from cancelling the variance.
    Value squares =
        rows.update([&](const Value &x) { return x - mean; }, [](const Value &x) { return x * x; });
    rows.write(1 / apply(Builtin::sqrt, squares / rows.length() + op.epsilon));
  });
}

} // namespace sartor::cpu
