// Softmax, log softmax, layer norm and RMS norm. A thread group makes several passes over each row,
// and keeps a short row in registers.
#include "backend/gpu/generators.h"

#include "backend/gpu/expression.h"
#include "backend/gpu/kernels/thread_groups.h"
#include "support/integer.h"
#include "support/shape/polynomial.h"

namespace sartor::codegen::gpu {
namespace {

constexpr int64_t max_kept_elements = 8;

class Row {
public:
  using Transform = std::function<Value(const Value &)>;

  Row(Kernel &kernel, const ThreadGroupShape &shape, const Region &region, const Tensor &x)
      : kernel_(kernel), code_(kernel.code), input_(region, x, x.shape()), epilogue_(region),
        axis_(x.rank() - 1), dtype_(x.dtype()),
        rows_(
            merge_axes(x.shape(), axis_range(0, axis_), joined(input_.views(), epilogue_.views()))),
        thread_groups_(kernel, shape, total_size(rows_)),
        start_(Position::of(thread_groups_.item, rows_)), length_(code_.size(x.dim(-1))) {
    if (!x.dim(-1).is_constant() || x.dim(-1).value() > max_kept_elements * shape.group_size)
      return;
    for (int64_t first = 0; first < x.dim(-1).value(); first += shape.group_size)
      kept_.push_back(element(min(thread_groups_.thread_in_group + first, length_ - 1)));
  }

  Value reduce(ReduceKind kind, const Transform &term) {
    Accumulator accumulate{kind};
    Value total = accumulate.identity(code_, dtype_, 0);
    if (kept_.empty())
      total = code_.loop(thread_groups_.thread_in_group, length_, thread_groups_.group_size,
                         {total}, [&](const Value &step, const Values &sum) {
                           return Values{accumulate(sum[0], term(element(step)))};
                         })[0];
    for (size_t i = 0; i < kept_.size(); ++i) {
      Value more = accumulate(total, term(kept_[i]));
      total = select(step_of(i) < length_, more, total);
    }
    return thread_groups_.combine(total, accumulate);
  }

  void write(const Transform &transform) {
    auto store = [&](const Value &step, const Value &x) {
      epilogue_.emit(kernel_, start_.at(axis_, step), transform(x));
    };
    code_.when(thread_groups_.is_real, [&] {
      if (kept_.empty())
        thread_groups_.share(0, length_, [&](const Value &step) { store(step, element(step)); });
      for (size_t i = 0; i < kept_.size(); ++i)
        code_.when(step_of(i) < length_, [&] { store(step_of(i), kept_[i]); });
    });
  }

  Value mean(const Transform &term) {
    Value sum = reduce(ReduceKind::sum, term);
    return code_.careful_quotient(sum, convert(length_, dtype_));
  }

private:
  Value element(const Value &step) const { return input_.emit(kernel_, start_.at(axis_, step)); }
  Value step_of(size_t number) const {
    return thread_groups_.thread_in_group + number * thread_groups_.group_size;
  }

  Kernel &kernel_;
  Shader &code_;
  Expression input_;
  Epilogue epilogue_;
  int64_t axis_;
  DType dtype_;
  MergedAxes rows_;
  ThreadGroups thread_groups_;
  Position start_;
  Value length_;
  Values kept_;
};

void layer_norm_core(Row &row, double epsilon) {
  Value mean = row.mean(std::identity());
  // Centring first keeps a large mean from cancelling the variance.
  Value variance = row.mean([&](const Value &x) {
    Value distance = x - mean;
    return distance * distance;
  });
  Value factor = 1 / apply(Builtin::sqrt, variance + epsilon);
  row.write([&](const Value &x) { return (x - mean) * factor; });
}

void rms_norm_core(Row &row, double epsilon) {
  Value mean_square = row.mean([](const Value &x) { return x * x; });
  Value factor = 1 / apply(Builtin::sqrt, mean_square + epsilon);
  row.write([&](const Value &x) { return x * factor; });
}

void softmax(Row &row, Shader &code) {
  Value largest = row.reduce(ReduceKind::max, std::identity());
  auto power = [&](const Value &x) {
    return x.dtype == DType::float32 ? code.quick_exp(x - largest) : vector_exp(x - largest);
  };
  Value factor = 1 / row.reduce(ReduceKind::sum, power);
  row.write([&](const Value &x) { return power(x) * factor; });
}

void log_softmax(Row &row) {
  Value largest = row.reduce(ReduceKind::max, std::identity());
  // Leave the largest term, 1, out of the sum and use log1p, or the small terms would round away.
  Value lesser_terms = row.reduce(ReduceKind::sum, [&](const Value &x) {
    Value distance = x - largest;
    Value power = vector_exp(distance);
    return select(equal_to(distance, 0), 0, power);
  });
  Value largest_terms = row.reduce(
      ReduceKind::sum, [&](const Value &x) { return convert(equal_to(x, largest), x.dtype); });
  Value logarithm = log_of_one_plus(lesser_terms + (largest_terms - 1));
  row.write([&](const Value &x) { return x - largest - logarithm; });
}

} // namespace

void generate_rows(Kernels &kernels, const Region &region) {
  const Node &fusion_root = region.fusion_root();
  Tensor x = fusion_root.operands()[0];
  ThreadGroupShape shape = ThreadGroupShape::for_steps(x.dim(-1), true, kernels.target);
  Kernel &kernel = kernels.add(fusion_root.def().name, shape.threads);
  Row row(kernel, shape, region, x);
  if (auto op = fusion_root.as<ops::LayerNormCore>()) return layer_norm_core(row, op->epsilon);
  if (auto op = fusion_root.as<ops::RmsNormCore>()) return rms_norm_core(row, op->epsilon);
  fusion_root.is<ops::Softmax>() ? softmax(row, kernel.code) : log_softmax(row);
}

} // namespace sartor::codegen::gpu
