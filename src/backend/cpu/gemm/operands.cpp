// Describes a matmul or a convolution as a `Contraction`.
#include "backend/cpu/gemm/contraction.h"

#include "backend/cpu/gemm/compressed/int8_gemm.h"
#include "backend/cpu/gemm/compressed/weights.h"
#include "backend/cpu/gemm/rounded/rounded_tensors.h"
#include "graph/rules.h"
#include "passes/fusion/roles.h"
#include "support/message.h"
#include "support/shape/polynomial.h"

namespace sartor::codegen::cpu {
namespace {

Contraction matmul_contraction(Kernel &kernel, const ops::BatchMatmul &op, bool rows_on_one_axis) {
  Shape shape = kernel.region.computed.shape();
  int64_t rank = std::ssize(shape);
  Shape batch = sublist(shape, 0, rank - 2);
  Access data = kernel.read(op.x1);
  data.view = data.view.broadcast(joined(batch, Shape{op.x1.dim(-2), op.x1.dim(-1)}));
  Dim k_stride = std::exchange(data.view.strides.back(), 0);

  // Trailing batch axes along which the weights are broadcast count as rows.
  DType sum_type = kernel.region.fusion_root().result().dtype();
  Dim k = op.x1.dim(-1).is_constant() ? op.x1.dim(-1) : op.x2.dim(-2);
  StridedView view = kernel.region.resolve(op.x2).second.broadcast(
      joined(batch, Shape{op.x2.dim(-2), op.x2.dim(-1)}));
  view.shape[rank - 2] = k;
  int64_t batch_rank = rank - 2;
  for (; !rows_on_one_axis && batch_rank > 0 &&
         (view.strides[batch_rank - 1] == 0 || batch[batch_rank - 1] == 1);
       --batch_rank) {
    view.shape.erase(view.shape.begin() + batch_rank - 1);
    view.strides.erase(view.strides.begin() + batch_rank - 1);
  }
  return {shape, batch_rank, data, k, k_stride, {}, 1, {op.x2, view, batch_rank}, sum_type};
}

Contraction convolution_contraction(Kernel &kernel, const Node &node, bool rows_on_one_axis) {
  auto op = ops::Convolve::read(node.args());
  Access data = kernel.read(op.x);
  Dim k_stride = std::exchange(data.view.strides.back(), 0);
  if (op.x.dim(-1) == 1) k_stride = 1;
  std::vector<TapAxis> taps;
  for (const WindowAxis &window : window_axes(node)) {
    int64_t axis = std::ssize(taps) + 1;
    Dim &stride = data.view.strides[axis];
    taps.push_back({window, axis, stride * window.dilation});
    data.view.offset = data.view.offset - window.before * stride;
    stride = stride * window.stride;
  }

  // An integer kernel's lanes hold several channels, so with few of them it takes a whole row of
  // taps as one; see `by_rows_of_taps` in the pass that finds integer contractions.
  Dim k = op.weights.dim(1);
  bool is_narrow = op.x.dtype() == DType::int32 && data.base.dtype != DType::int32;
  if (is_narrow && is_shallow_convolution(node) &&
      (dtype_size(data.base.dtype) == 1 || k % 2 != 0)) {
    if (taps.back().window.is_padded() || taps.back().window.dilation != 1)
      fail("internal error: a shallow convolution on bytes has taps that are not contiguous");
    k = k * taps.back().window.kernel;
    taps.back().window.kernel = 1;
  }

  int64_t batch_rank = rows_on_one_axis ? op.x.rank() - 2 : 0;
  return {node.result().shape(),
          batch_rank,
          data,
          k,
          k_stride,
          taps,
          op.groups,
          convolution_weights(kernel.region, op),
          op.x.dtype()};
}

/// For data that is channels-first, makes the last axis of taps the contiguous K, and the channels
/// an axis of taps.
Contraction along_last_taps(Contraction c) {
  if (c.k_stride == 1 || c.taps.empty() || c.taps.back().step != 1 || !c.k.is_constant() ||
      c.groups != 1 || c.taps.back().window.is_padded())
    return c;
  c.k = std::exchange(c.taps.back().window, {c.k, 1, 0, c.k.value(), 1, 1}).kernel;
  std::swap(c.k_stride, c.taps.back().step);
  for (Shape *sizes : {&c.weights.view.shape, &c.weights.view.strides})
    std::swap(sizes->end()[-2], sizes->end()[-3]);
  return c;
}

/// The micro-kernel that rounds the operands, if the kernel may and if that pays.
const Microkernel *rounding_microkernel_for(const Kernel &kernel, const Contraction &c,
                                            bool is_stage) {
  // Weights that are rounded in each run must serve enough rows.
  constexpr int64_t min_rows = 48;
  if (!kernel.may_round() || c.sum_type != DType::float32 || c.k_stride != 1) return nullptr;
  Dim matrices = element_count(sublist(c.weights.view.shape, 0, c.weights.batch_rank));
  Dim rows = element_count(permute(c.shape, c.row_axes()));
  if (can_pack_ahead(kernel.region, c.weights) ? matrices != 1
                                               : is_stage || provably_at_most(rows, min_rows - 1))
    return nullptr;
  return rounding_microkernel(c.weights.k(), c.weights.columns(), kernel.target);
}

bool may_round_to_int8(const Kernel &kernel, const Contraction &c) {
  const Node &root = kernel.region.fusion_root();
  if (!c.taps.empty() || !has_compressed_floats(root)) return false;
  ops::DequantizeLoad load = dequantization_of(root, 1).value();
  return (kernel.quantizes_activations() || load.sum_bits > 0) && suits_int8_gemm(load);
}

/// The micro-kernel that packs the data as integers, if there is one and if that pays.
const Microkernel *packing_microkernel_for(const Kernel &kernel, const Contraction &c) {
  if ((c.sum_type != DType::int32 && !may_round_to_int8(kernel, c)) || c.k_stride != 1 ||
      !can_pack_ahead(kernel.region, c.weights))
    return nullptr;
  return packing_microkernel(c.data.base.dtype, c.weights.k(), c.weights.columns(), kernel.target);
}

} // namespace

Contraction contraction_of(Kernel &kernel, bool rows_on_one_axis) {
  const Node &fusion_root = kernel.region.fusion_root();
  auto op = as_matmul(fusion_root);
  Contraction c = op ? matmul_contraction(kernel, *op, rows_on_one_axis)
                     : convolution_contraction(kernel, fusion_root, rows_on_one_axis);
  c.microkernel = packing_microkernel_for(kernel, c);
  if (c.microkernel) return c;
  WeightFormat format =
      has_compressed_floats(fusion_root) ? WeightFormat::compressed : WeightFormat::dense;
  bool is_data_rounded = kernel.rounded_tensors().is_reader(kernel.region.stitched);
  if (format == WeightFormat::dense) {
    Contraction rounded = along_last_taps(c);
    rounded.microkernel = rounding_microkernel_for(kernel, rounded, rows_on_one_axis);
    rounded.is_data_rounded = is_data_rounded;
    if (rounded.microkernel) return rounded;
  }
  if (is_data_rounded) fail("internal error: a float32 GEMM was given rounded rows");
  c.microkernel = &select_microkernel({c.data.base.dtype, c.sum_type, format}, kernel.target);
  c.k = c.k / c.microkernel->kr;
  c.k_stride = c.k_stride * c.microkernel->kr;
  return c;
}

} // namespace sartor::codegen::cpu
