#include "passes/quantized/lazy_weights.h"

#include "graph/ops.h"
#include "support/dtype/element.h"
#include "support/message.h"

namespace sartor {
namespace {

/// A static view with as few axes as possible, and at least one.
class StridedRuns {
public:
  explicit StridedRuns(const StridedView &view) : offset_(view.offset.value()) {
    for (size_t axis = 0; axis < view.shape.size(); ++axis) {
      int64_t size = view.shape[axis].value(), stride = view.strides[axis].value();
      if (size == 1) continue;
      if (shape_.back() == 1 || strides_.back() == size * stride) {
        shape_.back() *= size;
        strides_.back() = stride;
      } else {
        shape_.push_back(size);
        strides_.push_back(stride);
      }
    }
  }

  bool is_whole(int64_t elements) const {
    return offset_ == 0 && shape_ == Ints{elements} && strides_ == Ints{1};
  }
  int64_t step() const { return strides_.back(); }
  std::string key() const { return message(shape_, strides_, offset_); }

  /// Divides `count` elements of the view, from element `first` on, into runs that are `step`
  /// apart in the source. `visit` takes the number of elements before the run, the run's offset in
  /// the source, and its length.
  template <typename Visit>
  void for_each(int64_t first, int64_t count, const Visit &visit) const {
    for (int64_t done = 0; done < count;) {
      int64_t rest = first + done, offset = offset_;
      int64_t length = std::min(shape_.back() - rest % shape_.back(), count - done);
      for (size_t axis = shape_.size(); axis-- > 0; rest /= shape_[axis])
        offset += rest % shape_[axis] * strides_[axis];
      visit(done, offset, length);
      done += length;
    }
  }

private:
  Ints shape_{1}, strides_{1};
  int64_t offset_;
};

template <typename Action>
void with_signed_type(DType dtype, const Action &action) {
  if (dtype == DType::int8) return action(int8_t{});
  if (dtype == DType::int16) return action(int16_t{});
  action(int32_t{});
}

/// Adds `sign * y`, read through `runs` from element `first` on, to `x`.
template <typename Sum, typename Term>
void add_runs(const Array &x, int sign, const int32_t *y, const StridedRuns &runs, int64_t first,
              Sum *target) {
  const std::byte *terms = x.bytes();
  int64_t step = runs.step();
  runs.for_each(first, x.size(), [&](int64_t done, int64_t offset, int64_t length) {
    for (int64_t i = 0; i < length; ++i) {
      Term term = 0;
      std::memcpy(&term, terms + (done + i) * sizeof(Term), sizeof(Term));
      target[done + i] = static_cast<Sum>(term + int64_t{sign} * y[offset + i * step]);
    }
  });
}

} // namespace

std::optional<ConstantView> ConstantView::of(const Tensor &x) {
  Viewed viewed(x);
  auto stored = match<ops::Constant>(viewed.source);
  std::optional<StridedView> view = stored ? viewed.strides() : std::nullopt;
  if (!stored || !view || !view->is_static()) return std::nullopt;
  return ConstantView{stored->value, *view};
}

Array ConstantView::dense() const {
  StridedRuns runs(view);
  Ints shape = evaluate(view.shape, {});
  if (runs.is_whole(array.size())) return array.reshaped(shape);
  auto write = [runs](const std::vector<Array> &sources, int64_t first, int64_t count,
                      std::byte *target) {
    const std::byte *source = sources[0].bytes();
    with_element_type(code_type(sources[0].dtype()), [&]<typename Code>(Code) {
      runs.for_each(first, count, [&](int64_t done, int64_t offset, int64_t length) {
        for (int64_t i = 0; i < length; ++i)
          std::memcpy(target + (done + i) * sizeof(Code),
                      source + (offset + i * runs.step()) * sizeof(Code), sizeof(Code));
      });
    });
  };
  return lazy_array(array.dtype(), shape,
                    {"view " + runs.key(), {array}, write, !recipe_of(array)});
}

Array transposed_copy(const Array &matrix) {
  int64_t rows = matrix.shape()[0], columns = matrix.shape()[1];
  return ConstantView{matrix, {{columns, rows}, {1, columns}}}.dense();
}

Array lazy_sum(const Array &x, int sign, const ConstantView &y, DType dtype) {
  StridedRuns runs(y.view);
  auto write = [=](const std::vector<Array> &sources, int64_t first, int64_t count,
                   std::byte *target) {
    Array offsets = converted(computed(sources[1]), DType::int32);
    const int32_t *addends = offsets.values<int32_t>().data();
    with_elements(sources[0], first, count, [&](const Array &chunk) {
      with_signed_type(dtype, [&]<typename Sum>(Sum) {
        auto *sums = reinterpret_cast<Sum *>(target);
        if (chunk.dtype() == DType::uint8)
          return add_runs<Sum, uint8_t>(chunk, sign, addends, runs, first, sums);
        if (chunk.dtype() == DType::int8)
          return add_runs<Sum, int8_t>(chunk, sign, addends, runs, first, sums);
        Array wide = chunk.dtype() == DType::int32 ? chunk : converted(chunk, DType::int32);
        add_runs<Sum, int32_t>(wide, sign, addends, runs, first, sums);
      });
    });
  };
  // Each range converts all of `y`.
  bool writes_ranges = y.array.size() <= chunk_elements / 4;
  return lazy_array(dtype, x.shape(),
                    {message("sum ", sign, runs.key(), dtype), {x, y.array}, write, writes_ranges});
}

} // namespace sartor
