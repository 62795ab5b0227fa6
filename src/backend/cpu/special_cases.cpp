#include "backend/cpu/special_cases.h"

#include "graph/rewrite.h"
#include "graph/rules.h"
#include "passes/fusion/views.h"
#include "passes/layout/windows.h"
#include "runtime/ops/fft_packets.h"
#include "support/dtype/element.h"
#include "support/integer.h"
#include "support/shape/polynomial.h"

namespace sartor::codegen::cpu {
namespace {

bool multiplies_plain_floats(const Tensor &a, const Tensor &b) {
  auto is_narrow = [](const Tensor &x) { return match<ops::DequantizeLoad>(Viewed(x).source); };
  return is_float(a.dtype()) && a.dtype() == b.dtype() && !is_narrow(a) && !is_narrow(b);
}

Replacement as_reduction(const ops::BatchMatmul &op) {
  // A shorter sum does not repay adding up the lanes of a vector.
  constexpr int64_t min_k = 64;
  if (!multiplies_plain_floats(op.x1, op.x2) || provably_at_most(op.x1.dim(-1), min_k - 1))
    return {};
  int64_t rank = std::max(op.x1.rank(), op.x2.rank());
  if (op.x2.dim(-1) == 1)
    return reduce(op.x1 * transpose_matrices(op.x2), ReduceKind::sum, {rank - 1});
  // A batch of vectors and matrices is attention, which has kernels of its own.
  if (op.x1.dim(-2) != 1 || element_count(matrix_batch(op.x1.shape())) != 1 ||
      element_count(matrix_batch(op.x2.shape())) != 1 || match<ops::Constant>(Viewed(op.x2).source))
    return {};
  return reduce(transpose_matrices(op.x1) * op.x2, ReduceKind::sum, {rank - 2});
}

/// A filter of one channel would fill one lane. As a sum of slices, its vectors run along the rows.
Replacement as_sum_of_slices(const Node &node, const ops::Convolve &op) {
  constexpr int64_t max_taps = 81, min_width = 16;
  Ints kernel = kernel_of(op.weights);
  if (op.weights.dim(0) != 1 || op.weights.dim(1) != 1 || kernel.empty() ||
      !multiplies_plain_floats(op.x, op.weights) || element_count(kernel) > max_taps ||
      provably_at_most(op.output.back(), min_width - 1) || element_count(op.output) == 0)
    return {};
  Shape before{0}, after{0}, none(op.x.rank(), 0);
  for (const WindowAxis &axis : window_axes(node)) {
    before.push_back(axis.before);
    after.push_back(axis.after());
  }
  before.push_back(0);
  after.push_back(0);
  Tensor padded = before == none && after == none ? op.x : pad_constant(op.x, 0, before, after);
  Ints steps = joined(Ints{1}, op.strides, Ints{1}), ones(op.x.rank(), 1);
  Tensor total;
  for_each_index(kernel, [&](const Ints &tap) {
    Shape starts = none;
    for (size_t i = 0; i < tap.size(); ++i) starts[i + 1] = tap[i] * op.dilations[i];
    Tensor weight =
        slice_view(op.weights, joined(Shape{0, 0}, to_shape(tap)), to_shape(ones), ones);
    Tensor term = slice_view(padded, starts, node.result().shape(), steps) * weight;
    total = total ? total + term : term;
  });
  return total;
}

/// On a map that is small for the filter or its dilation, the outer taps read only padding.
Replacement without_idle_taps(const Node &node, ops::Convolve op) {
  if (!multiplies_plain_floats(op.x, op.weights)) return {};
  Shape starts(op.weights.rank(), 0), sizes = op.weights.shape();
  for (int64_t i = -1; const WindowAxis &axis : window_axes(node)) {
    ++i;
    std::optional<Ints> known = to_static({axis.input, axis.output, axis.before});
    if (!known) continue;
    int64_t input = (*known)[0], output = (*known)[1], before = (*known)[2];
    int64_t unreached = std::max<int64_t>(before - (output - 1) * axis.stride, 0);
    // The padding that remains must not be negative.
    int64_t first = std::min(ceil_divide(unreached, axis.dilation), before / axis.dilation);
    int64_t end = std::min(axis.kernel, ceil_divide(before + input, axis.dilation));
    if (output == 0 || before < 0 || first >= end) continue;
    starts[i + 2] = first;
    sizes[i + 2] = end - first;
    op.before[i] = before - first * axis.dilation;
  }
  if (sizes == op.weights.shape()) return {};
  return convolve(op.x, slice_view(op.weights, starts, sizes, Ints(sizes.size(), 1)), op.groups,
                  op.strides, op.dilations, op.before, op.output);
}

/// A lookup in an `iota` only checks and wraps its indices. A table of broadcast zeros checks them
/// too, and need not be written first.
Replacement without_table(const ops::Take &op) {
  constexpr int64_t max_written_entries = 256;
  if (!match<ops::Iota>(op.x) || provably_at_most(op.x.dim(0), max_written_entries) ||
      provably_at_most(op.x.dim(0), element_count(op.indices.shape())))
    return {};
  Tensor checked = take(broadcast_to(scalar_like(op.x, 0), op.x.shape()), op.indices, 0);
  Tensor given = astype(op.indices, op.x.dtype());
  Tensor from_end = given + op.x.dim(0);
  Tensor wrapped = where(less(given, 0), from_end, given);
  // An index out of range must not cause a second error later in the same kernel.
  return minimum(maximum(wrapped, checked), op.x.dim(0) - 1);
}

/// Matches what `Dft` decomposes into: zeros as imaginary parts, and a slice of the spectrum.
Replacement as_real_transform(const ops::SliceView &kept) {
  auto transform = match<ops::FourierRows>(kept.x);
  auto padded = transform ? match<ops::PadConstant>(transform->x) : std::nullopt;
  if (!padded || transform->inverse || !has_one_use(kept.x) || padded->x.dim(-1) != 1 ||
      padded->after.back() != 1 || float_scalar(padded->value) != 0)
    return {};
  const Dim &length = kept.x.dim(-2);
  int64_t axis = kept.x.rank() - 2;
  // Vocoders take short transforms of a nearly constant signal, and exporters write their phase as
  // atan(imag / real). The real algorithm's last bin can be exactly 0 there, which gives NaN.
  constexpr int64_t min_real_length = 64;
  if (!length.is_constant() || length.value() < min_real_length ||
      !fourier::takes_real_rows(length.value()) || kept.steps[axis] != 1 ||
      !provably_at_most(kept.starts[axis] + kept.sizes[axis], length / 2 + 1))
    return {};
  Tensor rows = padded->x;
  padded->after.back() = 0;
  if (Shape none(rows.rank(), 0); padded->before != none || padded->after != none)
    rows = pad_constant(rows, padded->value, padded->before, padded->after);
  Tensor half = fourier_rows(rows, false);
  bool is_whole = kept.sizes == half.shape() && kept.steps == Ints(half.rank(), 1);
  return is_whole ? half : slice_view(half, kept.starts, kept.sizes, kept.steps);
}

} // namespace

void rewrite_special_cases(const Graph &graph) {
  rewrite(graph, [](const Node &node) {
    if (auto op = node.as<ops::BatchMatmul>()) return as_reduction(*op);
    if (auto op = node.as<ops::Convolve>()) {
      Replacement slices = as_sum_of_slices(node, *op);
      return slices.tensors ? slices : without_idle_taps(node, *op);
    }
    if (auto op = node.as<ops::Take>()) return without_table(*op);
    auto slice = node.as<ops::SliceView>();
    return slice ? as_real_transform(*slice) : Replacement();
  });
}

} // namespace sartor::codegen::cpu
