// Kernels move a complex64 as 64 bits, and compute on its two halves.
#include "graph/element_types.h"
#include "graph/gradients.h"

namespace sartor {
namespace {

constexpr int part_bits = 32;

TensorType part_type(const Tensor &x) {
  return {is_complex(x.dtype()) ? DType::float32 : x.dtype(), x.shape()};
}

Tensor low_half(const Tensor &bits) {
  return bit_cast(astype(bits, DType::uint32), DType::float32);
}

Tensor as_low_half(const Tensor &part) {
  return astype(bit_cast(part, DType::uint32), DType::uint64);
}

struct Parts {
  Tensor re, im;

  Parts(const Node &node, size_t operand)
      : re(real(node.operands()[operand])), im(imag(node.operands()[operand])) {}
};

/// For an op that is linear in all its operands together.
Tensor on_each_part(const Node &node) {
  auto apply_to = [&](Tensor (*part)(const Operand &)) {
    OpArgs args = node.args();
    for (std::vector<Tensor> &group : args.operands) group[0] = part(group[0]);
    return build(node.graph(), node.def(), args)[0];
  };
  Tensor re = apply_to(real);
  return complex(re, apply_to(imag));
}

template <Tensor (*times)(const Operand &, const Operand &)>
Tensor product(const Node &node) {
  Parts a(node, 0);
  Parts b(node, 1);
  std::array terms{times(a.re, b.re), times(a.im, b.im), times(a.re, b.im), times(a.im, b.re)};
  Tensor re = terms[0] - terms[1];
  return complex(re, terms[2] + terms[3]);
}

/// Smith's method, which scales by the divisor's larger part so that no square overflows.
Tensor quotient(const Node &node) {
  Parts a(node, 0);
  Parts b(node, 1);
  Tensor real_size = abs(b.re);
  Tensor is_flat = less_equal(abs(b.im), real_size);
  Tensor large = where(is_flat, b.re, b.im);
  Tensor small = where(is_flat, b.im, b.re);
  Tensor is_zero = equal(b.re, 0);
  is_zero = logical_and(is_zero, is_flat);
  Tensor ratio = where(is_zero, 0, small / large);
  Tensor divisor = where(is_zero, 0, large + small * ratio);
  Tensor first = where(is_flat, a.re, a.im);
  Tensor second = where(is_flat, a.im, a.re);
  Tensor re = (first + second * ratio) / divisor;
  Tensor im = (second - first * ratio) / divisor;
  return complex(re, where(is_flat, im, -im));
}

Tensor magnitude(const Node &node) {
  Parts x(node, 0);
  // The squares cannot overflow or vanish in float64.
  Tensor squares = square(astype(x.re, DType::float64));
  Tensor length =
      astype(norm_from(squares + square(astype(x.im, DType::float64)), 2), DType::float32);
  for (const Tensor &part : {x.re, x.im})
    length = where(isinf(part), std::numeric_limits<double>::infinity(), length);
  return length;
}

Tensor equality(const Node &node) {
  Parts a(node, 0);
  Parts b(node, 1);
  Tensor same_real = equal(a.re, b.re);
  return logical_and(same_real, equal(a.im, b.im));
}

Tensor conversion(const Node &node) {
  auto [x, dtype] = ops::Astype::read(node.args());
  if (dtype == x.dtype()) return x;
  if (is_complex(dtype)) return complex(astype(x, DType::float32), 0);
  return dtype == DType::boolean ? not_equal(x, 0) : astype(real(x), dtype);
}

} // namespace

ComplexRule complex_rule(const OpDef &def) {
  using namespace ops;
  static const std::map<const OpDef *, ComplexRule> rules = {
      {&Abs::def, magnitude},
      {&Add::def, on_each_part},
      {&Astype::def, conversion},
      {&Divide::def, quotient},
      {&Equal::def, equality},
      {&Matmul::def, product<matmul>},
      {&Multiply::def, product<multiply>},
      {&Negative::def, on_each_part},
      {&Subtract::def, on_each_part},
      {&Sum::def, on_each_part},
  };
  auto entry = rules.find(&def);
  return entry == rules.end() ? nullptr : entry->second;
}

namespace ops {

TensorType Abs::infer() const { return part_type(x); }
TensorType RealPart::infer() const { return part_type(x); }
TensorType ImagPart::infer() const { return part_type(x); }

Tensor RealPart::decompose() const {
  return is_complex(x.dtype()) ? low_half(bit_cast(x, DType::uint64)) : x;
}

Tensor ImagPart::decompose() const {
  if (!is_complex(x.dtype())) return broadcast_to(scalar_like(x, 0), x.shape());
  return low_half(right_shift(bit_cast(x, DType::uint64), part_bits));
}

TensorType MakeComplex::infer() const {
  if (real.dtype() != DType::float32) fail("the parts must hold float32, got ", real.type());
  return {DType::complex64, broadcast_shapes(real.shape(), imag.shape())};
}

Tensor MakeComplex::decompose() const {
  Tensor low = as_low_half(real);
  return bit_cast(bitwise_or(low, left_shift(as_low_half(imag), part_bits)), DType::complex64);
}

Tensor Conjugate::decompose() const {
  if (!is_complex(x.dtype())) return x;
  Tensor re = real(x);
  return complex(re, -imag(x));
}

TensorType ComplexFromPairs::infer() const {
  if (pairs.dtype() != DType::float32 || pairs.rank() == 0)
    fail("the pairs must hold float32 along an axis, got ", pairs.type());
  require_equal(pairs.dim(-1), 2, "the last axis ({}) must have size {}");
  return {DType::complex64, sublist(pairs.shape(), 0, pairs.rank() - 1)};
}

Tensor ComplexFromPairs::decompose() const {
  Shape shape = infer().shape;
  std::vector<Tensor> halves = split(reshape(pairs, joined(shape, Shape{2})), 2, -1);
  Tensor re = reshape(halves[0], shape);
  return complex(re, reshape(halves[1], shape));
}

TensorType ComplexToPairs::infer() const {
  if (!is_complex(x.dtype())) fail("x must hold complex numbers, got ", x.type());
  return {DType::float32, joined(x.shape(), Shape{2})};
}

Tensor ComplexToPairs::decompose() const {
  // Unlike a concatenation of the parts, this is one kernel.
  Tensor twice = broadcast_to(expand_dims(x, -1), infer().shape);
  Tensor re = real(twice), im = imag(twice);
  return where(constant(graph_of(x), Array::from(std::vector{true, false})), re, im);
}

MakeComplex::Gradients MakeComplex::gradient(const Tensor &, const Tensor &dy) const {
  return {sartor::real(dy), sartor::imag(dy)};
}

RealPart::Gradients RealPart::gradient(const Tensor &, const Tensor &dy) const {
  return {is_complex(x.dtype()) ? complex(dy, 0) : dy};
}

ImagPart::Gradients ImagPart::gradient(const Tensor &, const Tensor &dy) const {
  return {is_complex(x.dtype()) ? complex(0, dy) : Tensor()};
}

} // namespace ops
} // namespace sartor
