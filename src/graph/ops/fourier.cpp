#include "graph/gradients.h"

namespace sartor::ops {
namespace {

/// `x` with its last two axes cut, or padded with zeros, to the given sizes.
Tensor resized(const Tensor &x, const Dim &length, const Dim &parts) {
  Shape shape = joined(sublist(x.shape(), 0, x.rank() - 2), Shape{length, parts});
  Shape kept, missing;
  for (int64_t axis = 0; axis < x.rank(); ++axis) {
    kept.push_back(Dim::min(x.dim(axis), shape[axis]));
    missing.push_back(shape[axis] - kept.back());
  }
  Shape none(x.rank(), 0);
  Tensor cut = slice_view(x, none, kept, Ints(x.rank(), 1));
  return missing == none ? cut : pad_constant(cut, scalar_like(x, 0), none, missing);
}

/// The whole spectrum of a real signal, whose second half mirrors the conjugate of the first.
Tensor mirrored(const Tensor &half, const Dim &length) {
  Tensor frequency = iota(graph_of(half), length);
  Tensor whole = take(half, minimum(frequency, length - frequency), -2);
  Tensor is_mirrored = expand_dims(less(length / 2, frequency), 1);
  Tensor is_negated = logical_and(is_mirrored, equal(positions_along(whole, -1), 1));
  return where(is_negated, -whole, whole);
}

Dim transformed_length(const Dim &n, bool inverse, bool onesided, const std::string &norm) {
  expect_choice("norm", norm, {"backward", "ortho", "forward"});
  require({Relation::at_most, 1, n, "the transform's length must be {} or more, got {}"});
  return onesided && !inverse ? n / 2 + 1 : n;
}

/// The rules that the four public transforms share.
template <typename Op>
struct Transform {
  static constexpr bool inverse = std::is_same_v<Op, Ifft> || std::is_same_v<Op, Irfft>;
  static constexpr bool onesided = std::is_same_v<Op, Rfft> || std::is_same_v<Op, Irfft>;
  static constexpr bool gives_reals = inverse && onesided;
  const Op &op;

  Dim length() const {
    if (op.n != -1) return op.n;
    return gives_reals ? (op.x.dim(op.axis) - 1) * 2 : op.x.dim(op.axis);
  }

  TensorType infer() const {
    DType dtype = op.x.dtype();
    if (dtype != DType::complex64 && (!is_float(dtype) || dtype == DType::float64))
      fail("x must hold complex64, or floats of 32 bits at most, got ", op.x.type());
    TensorType type{gives_reals ? DType::float32 : DType::complex64, op.x.shape()};
    type.shape[normalize_axis(op.axis, op.x.rank())] =
        transformed_length(length(), inverse, onesided, op.norm);
    return type;
  }

  Tensor decompose() const {
    Tensor parts = is_float(op.x.dtype()) ? expand_dims(astype(op.x, DType::float32), -1)
                                          : complex_to_pairs(op.x);
    Tensor y =
        dft(parts, length(), normalize_axis(op.axis, op.x.rank()), inverse, onesided, op.norm);
    return gives_reals ? squeeze(y, -1) : complex_from_pairs(y);
  }
};

} // namespace

TensorType FourierRows::infer() const {
  // Only the CPU back end gives it real rows, for the first half of their spectrum.
  if (x.rank() >= 2 && x.dim(-1) == 1 && !inverse)
    return {x.dtype(), joined(matrix_batch(x.shape()), Shape{x.dim(-2) / 2 + 1, 2})};
  if (x.rank() < 2 || x.dim(-1) != 2) fail("x must hold rows of pairs, got ", x.type());
  return x.type();
}

TensorType Dft::infer() const {
  int64_t along = normalize_axis(axis, x.rank());
  if (along == x.rank() - 1)
    fail("axis must come before the last of ", x.type(), ", which holds the parts, got ", axis);
  require({Relation::equal_or_one, x.dim(-1), 2, "the parts of a number ({}) must be 1 or {}"});
  TensorType type = x.type();
  type.shape[along] = transformed_length(n, inverse, onesided, norm);
  type.shape.back() = onesided && inverse ? 1 : 2;
  return type;
}

Tensor Dft::decompose() const {
  Ints order = axis_range(0, x.rank());
  std::swap(order[normalize_axis(axis, x.rank())], order[x.rank() - 2]);
  Tensor rows = transpose(x, order);
  rows = onesided && inverse ? mirrored(resized(rows, n / 2 + 1, 2), n) : resized(rows, n, 2);
  Shape shape = infer().shape;
  Shape swapped = permute(shape, order);
  Tensor y =
      slice_view(fourier_rows(rows, inverse), Shape(x.rank(), 0), swapped, Ints(x.rank(), 1));
  if (norm == "ortho") y = y / sqrt(scalar_like(x, 0) + n);
  if (norm == (inverse ? "backward" : "forward")) y = y / n;
  return transpose(y, order);
}

TensorType Fft::infer() const { return Transform<Fft>{*this}.infer(); }
TensorType Ifft::infer() const { return Transform<Ifft>{*this}.infer(); }
TensorType Rfft::infer() const { return Transform<Rfft>{*this}.infer(); }
TensorType Irfft::infer() const { return Transform<Irfft>{*this}.infer(); }

Tensor Fft::decompose() const { return Transform<Fft>{*this}.decompose(); }
Tensor Ifft::decompose() const { return Transform<Ifft>{*this}.decompose(); }
Tensor Rfft::decompose() const { return Transform<Rfft>{*this}.decompose(); }
Tensor Irfft::decompose() const { return Transform<Irfft>{*this}.decompose(); }

FourierRows::Gradients FourierRows::gradient(const Tensor &, const Tensor &dy) const {
  return {fourier_rows(dy, !inverse)};
}

} // namespace sartor::ops
