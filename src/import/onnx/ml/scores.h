// Helpers that the predictors of ai.onnx.ml share. The specification leaves much undefined, and
// converters target ONNX Runtime, so the rules follow ONNX Runtime.
#pragma once

#include "import/onnx/rules.h"

namespace sartor::onnx {

using Reals = std::vector<double>;

/// The float-list attribute `name`, or the elements of the tensor attribute `name_as_tensor`. Empty
/// if both are absent.
Reals real_list(Node &n, const std::string &name);
/// A constant of type `dtype`. Throws unless the number of `values` matches `shape`.
Tensor real_table(Node &n, std::string_view name, const Reals &values, const Ints &shape,
                  DType dtype = DType::float32);

/// Input 0 as [rows, features] of `dtype`. A vector is one row.
Tensor feature_rows(Node &n, DType dtype = DType::float32);

/// The attribute `post_transform`: "NONE" (the default), "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO" or
/// "PROBIT".
std::string post_transform_of(Node &n);
/// Applies a `post_transform` to [rows, columns] scores. A single column is changed only by PROBIT.
Tensor transformed_scores(const Tensor &scores, const std::string &transform);
/// The [rows, 2] scores of two classes from the [rows, 1] score of the second, which is either a
/// probability or a margin.
Tensor two_class_scores(const Tensor &score, const std::string &transform, bool is_probability);

/// Reads the attribute `name`, and throws if the list is empty.
Ints class_labels(Node &n, std::string_view name);
/// The label at each of `positions`, which are integers or bools.
Tensor label_at(const Ints &labels, const Tensor &positions);

} // namespace sartor::onnx
