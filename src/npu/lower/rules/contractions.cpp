// Convolutions and matmuls.
#include "npu/lower/expansions.h"
#include "npu/lower/rules/windows.h"

namespace sartor::tosa {
namespace {

/// An operand of a contraction, and its zero point.
struct Factor {
  ValueId value, zero;
};

/// Empty unless `x` has a single zero point that TOSA accepts.
std::optional<ValueId> zero_point(Emitter &e, const Tensor &x, const Tensor &zero) {
  std::optional<double> known = zero ? e.facts.constants.uniform(zero) : 0;
  if (known &&
      (*known == 0 || (x.dtype() == DType::int8 && *known >= INT8_MIN && *known <= INT8_MAX)))
    return e.scalar(x.dtype(), *known);
  if (!known && zero.dtype() == DType::int8 && x.dtype() == DType::int8 &&
      element_count(zero.shape()) == 1)
    return e.of(zero, {1});
  return std::nullopt;
}

DType accumulator(DType dtype) {
  return is_float(dtype) ? DType::float32 : dtype == DType::int16 ? DType::int48 : DType::int32;
}

/// Gives int32 for integers.
ValueId add_product(Emitter &e, Code code, const Factor &x, const Factor &weights,
                    const Ints &shape, Attributes attributes) {
  attributes.acc_type = accumulator(e.dtype(x.value));
  DType dtype = is_float(e.dtype(x.value)) ? e.dtype(x.value) : attributes.acc_type;
  ValueIds inputs{x.value, weights.value, x.zero, weights.zero};
  if (code != Code::matmul) inputs.insert(inputs.begin() + 2, e.scalar(dtype, 0));
  return e.widened(e.add(code, inputs, dtype, shape, attributes), dtype);
}

/// The data is channels-last, and the weights are [out, in / groups, kernel...].
ValueId convolved(Emitter &e, const Tensor &data, const Tensor &filters, int64_t groups,
                  const FittedWindows &fit, ValueId data_zero, ValueId filters_zero) {
  const Ints &kernel = fit.attributes.kernel;
  int64_t batch = data.dim(0).value(), outputs = filters.dim(0).value(),
          depth = filters.dim(1).value();
  ValueId x = fit.cropped(e, data);
  ValueId weights = e.of(filters, joined(Ints{outputs, depth}, kernel));
  if (groups > 1 && depth == 1 && kernel.size() == 2) {
    weights = e.transposed(e.reshaped(weights, joined(Ints{groups, outputs / groups}, kernel)),
                           {2, 3, 0, 1});
    return add_product(e, Code::depthwise_conv2d, {x, data_zero}, {weights, filters_zero},
                       fit.result_shape(batch, outputs), fit.attributes);
  }
  int64_t rank = std::ssize(kernel) + 2;
  weights = e.transposed(weights, channels_last_order(rank));
  auto part = [&](ValueId whole, int64_t axis, int64_t group) {
    Ints starts(rank, 0), sizes = e.shape(whole);
    sizes[axis] /= groups;
    starts[axis] = group * sizes[axis];
    std::optional<Array> known = e.module[whole].data;
    if (!known || axis != 0 || groups == 1) return e.sliced(whole, starts, sizes);
    return e.module.add_constant(
        Array::view(known->dtype(), sizes, known->bytes() + known->byte_size() / groups * group)
            .copy());
  };
  ValueIds results;
  for (int64_t group = 0; group < groups; ++group) {
    Factor pixels{part(x, rank - 1, group), data_zero};
    results.push_back(add_product(e, rank == 4 ? Code::conv2d : Code::conv3d, pixels,
                                  {part(weights, 0, group), filters_zero},
                                  fit.result_shape(batch, outputs / groups), fit.attributes));
  }
  return e.joined_along(results, rank - 1);
}

Emitted convolving(Emitter &e, const Node &node) {
  auto op = ops::Convolve::read(node.args());
  auto g = WindowGeometry::of(op, kernel_of(op.weights));
  std::optional<FittedWindows> fit = FittedWindows::of(g, 3);
  if (!fit || !is_float(op.x.dtype()) || op.x.dim(-1) == 0)
    return e.expanded_one(node, [&] {
      return convolve_patches(patches_of(op.x, g), op.weights, op.groups, op.output);
    });
  ValueId zero = e.scalar(op.x.dtype(), 0);
  return convolved(e, op.x, op.weights, op.groups, *fit, zero, zero);
}

bool takes_integers(const Emitter &e, const Tensor &x, const Tensor &weights) {
  return weights.dtype() == DType::int8 &&
         (x.dtype() == DType::int8 || (x.dtype() == DType::int16 && e.target.has("int16"))) &&
         element_count(x.shape()) != 0;
}

Emitted convolving_integers(Emitter &e, const Node &node) {
  auto op = ops::IntegerConv::read(node.args());
  if (op.layout != "NHWC" || op.weight_layout != "OIHW" || !takes_integers(e, op.x, op.weights))
    return e.decomposed(node);
  auto fit = FittedWindows::of(
      {ImageShape::of(op.x, op.layout).spatial, kernel_in(op.weights.shape()), Steps::of(op)}, 3);
  std::optional<ValueId> data_zero = zero_point(e, op.x, op.x_zero_point),
                         filters_zero = zero_point(e, op.weights, op.weights_zero_point);
  return fit && data_zero && filters_zero
             ? convolved(e, op.x, op.weights, op.groups, *fit, *data_zero, *filters_zero)
             : e.decomposed(node);
}

Emitted convolving_transposed(Emitter &e, const Node &node) {
  auto op = ops::ConvTranspose::read(node.args());
  if (op.layout != "NHWC" || op.weight_layout != "OIHW" || op.x.rank() != 4 || op.groups != 1 ||
      element_count(op.x.shape()) == 0)
    return e.decomposed(node);
  Ints kernel = kernel_of(op.weights), shape = sizes_of(node.result());
  Steps steps = Steps::of(op).completed(to_shape(kernel));
  Attributes attributes{.stride = steps.strides};
  for (int64_t i = 0; i < 2; ++i) {
    int64_t excess = (op.x.dim(i + 1).value() - 1) * steps.strides[i] + kernel[i] - shape[i + 1];
    if (steps.keeps_size())
      steps.share_pads(
          i, Dim::max(excess + (op.output_padding.empty() ? 0 : op.output_padding[i]), 0));
    int64_t before = steps.pads[i].value();
    if (steps.dilations[i] != 1 || std::max(before, excess - before) >= kernel[i])
      return e.decomposed(node);
    attributes.out_pad = joined(attributes.out_pad, Ints{-before, before - excess});
  }
  ValueId zero = e.scalar(op.x.dtype(), 0);
  ValueIds inputs{e.whole(op.x), e.transposed(e.whole(op.weights), {1, 2, 3, 0}),
                  op.bias ? e.whole(op.bias) : zero, zero, zero};
  return e.add(Code::transpose_conv2d, inputs, op.x.dtype(), shape, attributes);
}

/// As [batch, rows, columns], repeated to the result's batch axes.
ValueId as_batch(Emitter &e, const Node &node, const Tensor &x) {
  Shape shape = joined(matrix_batch(node.result().shape()), Shape{x.dim(-2), x.dim(-1)});
  Ints parts = three_parts(evaluate(shape, {}), std::ssize(shape) - 2, std::ssize(shape) - 1);
  if (element_count(shape) == element_count(x.shape())) return e.of(x, parts);
  ValueId repeated = 0;
  with_scratch_block(
      node, [&] { return std::vector{broadcast_to(x, shape)}; },
      [&](const Block &block) {
        e.emit(block.nodes().back());
        repeated = e.of(block.results()[0], parts);
      });
  return repeated;
}

ValueId multiplied(Emitter &e, const Node &node, const Tensor &a, const Tensor &b, ValueId a_zero,
                   ValueId b_zero) {
  int64_t depth = b.dim(-2).value(), columns = b.dim(-1).value();
  if (element_count(matrix_batch(b.shape())) != 1) {
    Factor rows{as_batch(e, node, a), a_zero};
    Ints shape{e.shape(rows.value)[0], a.dim(-2).value(), columns};
    return add_product(e, Code::matmul, rows, {as_batch(e, node, b), b_zero}, shape, {});
  }
  int64_t rows = element_count(sizes_of(a)) / depth;
  // Accelerators compress and stream only the weights of convolutions.
  if (is_integer(a.dtype()) && (e.facts.constants.of(b) || a.dtype() != b.dtype())) {
    Factor pixels{e.of(a, {1, rows, 1, depth}), a_zero};
    ValueId weights =
        e.reshaped(e.transposed(e.of(b, {depth, columns}), {1, 0}), {columns, 1, 1, depth});
    return add_product(e, Code::conv2d, pixels, {weights, b_zero}, {1, rows, 1, columns},
                       {.stride = {1, 1}, .pad = {0, 0, 0, 0}, .dilation = {1, 1}});
  }
  Factor first{e.of(a, {1, rows, depth}), a_zero};
  return add_product(e, Code::matmul, first, {e.of(b, {1, depth, columns}), b_zero},
                     {1, rows, columns}, {});
}

Emitted multiplying(Emitter &e, const Node &node) {
  auto op = ops::BatchMatmul::read(node.args());
  DType dtype = op.x1.dtype();
  if ((!is_float(dtype) && dtype != DType::int8) || op.x1.dim(-1) == 0)
    return e.expanded_one(node, [&] { return expand_matmul(op.x1, op.x2); });
  ValueId zero = e.scalar(dtype, 0);
  return e.narrowed(multiplied(e, node, op.x1, op.x2, zero, zero), dtype);
}

Emitted multiplying_integers(Emitter &e, const Node &node) {
  auto op = ops::IntegerMatmul::read(node.args());
  if (op.x1.rank() < 2 || op.x2.rank() < 2 || !takes_integers(e, op.x1, op.x2) ||
      (op.x1.dtype() != DType::int8 && element_count(matrix_batch(op.x2.shape())) != 1))
    return e.decomposed(node);
  std::optional<ValueId> first = zero_point(e, op.x1, op.x1_zero_point),
                         second = zero_point(e, op.x2, op.x2_zero_point);
  if (first && second) return multiplied(e, node, op.x1, op.x2, *first, *second);
  // Per-column zero points are applied by subtracting scaled row sums, and per-row ones likewise.
  auto is_same_along = [](const Tensor &zero, int64_t axis) {
    return zero.rank() < -axis || zero.dim(axis) == 1;
  };
  if (second ? !is_same_along(op.x1_zero_point, -1) : !is_same_along(op.x2_zero_point, -2))
    return e.decomposed(node);
  return e.expanded_one(node, [&] {
    Tensor ones = broadcast_to(constant(node.graph(), Array::scalar<int8_t>(1)),
                               second ? Shape{1, op.x1.dim(-1)} : Shape{op.x1.dim(-1), 1});
    Tensor sums = second ? integer_matmul(ones, op.x2, {}, op.x2_zero_point)
                         : integer_matmul(op.x1, ones, op.x1_zero_point);
    sums = sums * astype(second ? op.x1_zero_point : op.x2_zero_point, DType::int32);
    return (second ? integer_matmul(op.x1, op.x2, {}, op.x2_zero_point)
                   : integer_matmul(op.x1, op.x2, op.x1_zero_point)) -
           sums;
  });
}

} // namespace

EmitRules contraction_emitters() {
  using namespace ops;
  return {{&BatchMatmul::def, multiplying},
          {&Convolve::def, convolving},
          {&ConvTranspose::def, convolving_transposed},
          {&IntegerConv::def, convolving_integers},
          {&IntegerMatmul::def, multiplying_integers}};
}

} // namespace sartor::tosa
