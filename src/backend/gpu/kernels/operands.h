// Matmul and convolution, both stated as a batch of matrix products.
#pragma once

#include "backend/gpu/expression.h"
#include "passes/layout/windows.h"

namespace sartor::codegen::gpu {

struct Place {
  Value offset, is_inside;
};

/// Where a tap of the window at `result` lies in channels-last data. `tap` has the spatial axes,
/// and may add to the channel.
Place window_place(Code &code, const StridedView &data, const std::vector<WindowAxis> &windows,
                   const Position &result, const Position &tap);

/// One side of a product: a line of steps for each row of the result, or for each column.
struct Operand {
  /// In the type of the sums. It is 0 in a convolution's padding.
  Value at(const Value &line, const Value &step, DType dtype) const;

  Memory memory;
  /// Whether neighbours in memory are steps of one line.
  bool lies_along_depth;
  /// How many neighbours one load takes: 1 or 4.
  int lanes;
  std::function<Place(const Value &line, const Value &step)> place;
  /// From what is stored, if that is more than a conversion.
  std::function<Value(const Value &stored, const Value &line, const Value &step)> decode = nullptr;
};

class Product {
public:
  /// By default, the batch axes along which the weights do not move count as rows.
  explicit Product(const Region &region, bool rows_on_one_axis = false);

  Operand data(Kernel &kernel, const Value &matrix) const;
  Operand weights(Kernel &kernel, const Value &matrix) const;
  Position position(const Value &matrix, const Value &row, const Value &column) const;
  void finish(Kernel &kernel, const Value &matrix, const Value &row, const Value &column,
              const Value &sum) const;

  /// Whether that side holds only values of float16.
  bool has_half_data() const;
  bool has_half_weights() const;
  bool has_weights_along_depth() const;

  /// A convolution's matrices are its groups.
  Dim matrices, rows, columns, depth;
  DType sum_type;

private:
  /// A side whose lines and steps are axes of a view.
  struct Layout {
    Operand operand(const Memory &memory, const Position &start) const;
    bool lies_along_depth() const;

    StridedView view;
    MergedAxes lines, steps;
  };

  void read_matmul(bool rows_on_one_axis);
  void read_convolution(const ops::Convolve &op);
  Operand windows(Kernel &kernel, const Value &group) const;
  void add_decoding(Kernel &kernel, Operand &weights) const;

  const Region &region_;
  Epilogue epilogue_;
  Tensor x_, w_;
  bool is_convolution_;
  MergedAxes batch_, result_rows_;
  Layout data_, weights_;
  /// For constant weights that are copied into the order of `weights_`: how they lie.
  std::optional<StridedView> stored_weights_;
};

} // namespace sartor::codegen::gpu
