// The MLIR context and helpers that the reader and the writer of the `tosa` dialect share.
#pragma once

#include "npu/tosa/dialect/ir/mlir.h"
#include "npu/tosa/operators.h"
#include "support/message.h"

namespace sartor::tosa {

/// Arm's tools keep the names of inputs and outputs in this attribute.
constexpr llvm::StringLiteral port_name_attribute = "tosa.tensor_name";

struct DialectContext : mlir::MLIRContext {
  DialectContext();

  /// Null for a type that the dialect lacks.
  mlir::Type element_type(DType dtype);
  /// A mode as the dialect prints it, such as #tosa.nan_mode<IGNORE>.
  mlir::Attribute mode(std::string_view attribute, std::string_view choice);
};

/// For example "tosa.conv2d".
std::string dialect_name(Code code);

template <typename T>
std::string printed(const T &item) {
  std::string text;
  llvm::raw_string_ostream(text) << item;
  return text;
}

} // namespace sartor::tosa
