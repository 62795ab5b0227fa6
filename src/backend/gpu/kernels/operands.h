// Presents a matmul or a convolution (as an implicit GEMM) as a batch of [M, K] x [K, N] matmuls,
// and addresses their operands. The left operand is called `data`, and the right `weights`, whether
// or not it is constant.
#pragma once

#include "backend/gpu/expression.h"
#include "passes/layout/windows.h"

namespace sartor::codegen::gpu {

/// An offset in elements, and whether that element is in bounds rather than in the padding. If it
/// is not, the offset must not be loaded.
struct Place {
  Value offset, is_inside;
};

/// The place in channels-last data of one tap (one element of a filter's or a pool's window) for
/// the output position `result`. `tap` has indices on the spatial axes, and may add to the channel.
Place window_place(Code &code, const StridedView &data, const std::vector<WindowAxis> &windows,
                   const Position &result, const Position &tap);

/// One operand of a matmul, indexed by `line` and `k_index`. A line is a row of the left operand or
/// a column of the right.
struct MatmulOperand {
  /// Loads an element, converted to `dtype`. Gives 0 in a convolution's padding.
  Value at(const Value &line, const Value &k_index, DType dtype) const;

  Memory memory;
  /// Whether K is the contiguous axis.
  bool is_k_contiguous;
  /// How many contiguous elements one load reads: 1 or 4.
  int lanes;
  std::function<Place(const Value &line, const Value &k_index)> place;
  /// Dequantises a loaded value. Null if a type conversion is enough.
  std::function<Value(const Value &stored, const Value &line, const Value &k_index)> dequantize =
      nullptr;
};

class Matmul {
public:
  /// Unless `rows_on_one_axis`, the innermost batch axes over which the weights are broadcast are
  /// folded into M. `region` must outlive this object.
  explicit Matmul(const Region &region, bool rows_on_one_axis = false);

  /// The operands of matmul number `matrix` of the batch. They refer to this object and to
  /// `kernel`.
  MatmulOperand data(Kernel &kernel, const Value &matrix) const;
  MatmulOperand weights(Kernel &kernel, const Value &matrix) const;
  /// The position of one sum in the shape that the region computes.
  Position position(const Value &matrix, const Value &row, const Value &column) const;
  /// Applies the epilogue to one sum, and stores the result.
  void finish(Kernel &kernel, const Value &matrix, const Value &row, const Value &column,
              const Value &sum) const;

  /// Whether the operand is known to hold only float16 values, as cooperative matrices need.
  bool has_half_data() const;
  bool has_half_weights() const;
  bool has_k_contiguous_weights() const;

  /// The batch size, M, N and K. A convolution has one matrix for each group.
  Dim matrices, rows, columns, k;
  DType sum_type;

private:
  /// An operand whose lines and K are axes of a strided view.
  struct Layout {
    MatmulOperand operand(const Memory &memory, const Position &start) const;
    bool is_k_contiguous() const;

    StridedView view;
    MergedAxes lines, k_axes;
  };

  void read_matmul(bool rows_on_one_axis);
  void read_convolution(const ops::Convolve &op);
  MatmulOperand windows(Kernel &kernel, const Value &group) const;
  void add_dequantization(Kernel &kernel, MatmulOperand &weights) const;

  const Region &region_;
  Epilogue epilogue_;
  Tensor x_, w_;
  bool is_convolution_;
  MergedAxes batch_, result_rows_;
  Layout data_, weights_;
  /// Set if constant weights are repacked into the layout of `weights_`: their original layout.
  std::optional<StridedView> stored_weights_;
};

} // namespace sartor::codegen::gpu
