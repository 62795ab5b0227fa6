// What the predictors of ai.onnx.ml share. Its specification leaves much open, and converters write
// for ONNX Runtime, so the rules follow that.
#pragma once

#include "import/onnx/rules.h"

namespace sartor::onnx {

using Reals = std::vector<double>;

/// The floats `name`, or the elements of the tensor `name_as_tensor`. Empty where both are absent.
Reals real_list(Node &n, const std::string &name);
/// A constant of the given type. Refuses a count that does not fill `shape`.
Tensor real_table(Node &n, std::string_view name, const Reals &values, const Ints &shape,
                  DType dtype = DType::float32);

/// Input 0 as [rows, features] of `dtype`. A vector is one row.
Tensor feature_rows(Node &n, DType dtype = DType::float32);

/// The attribute `post_transform`, as one of its names.
std::string post_transform_of(Node &n);
/// Transforms [rows, columns] scores. Only PROBIT changes a single column.
Tensor transformed_scores(const Tensor &scores, const std::string &transform);
/// The [rows, 2] scores of two classes from the [rows, 1] score of the second, which is either a
/// probability or a margin.
Tensor two_class_scores(const Tensor &score, const std::string &transform, bool is_probability);

/// Refuses an empty list.
Ints class_labels(Node &n, std::string_view name);
/// The label at each of `positions`, which are integers or bools.
Tensor label_at(const Ints &labels, const Tensor &positions);

} // namespace sartor::onnx
