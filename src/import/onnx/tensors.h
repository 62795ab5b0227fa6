// Converts ONNX's element types and stored tensors to Sartor's.
#pragma once

#include "import/onnx/proto.h"
#include "support/platform/memory.h"

namespace sartor::onnx {

/// Converts ONNX's enum value. Throws, naming the type, if there is no such `DType`.
DType element_type(int64_t data_type);

/// Turns a model's tensors into arrays, which point into the model or its external files.
class TensorReader {
public:
  /// `path` is empty for a model in memory.
  TensorReader(SharedBytes model, std::filesystem::path path)
      : model_(std::move(model)), path_(std::move(path)) {}

  /// The array keeps its file alive. Typed fields are copied, and sub-byte elements are lazy.
  /// Throws if the data does not fit the tensor's type and shape.
  Array read(const TensorProto &tensor);
  /// Opens the external data files now, because they may have changed by the time of a later
  /// `read`. Errors wait for that `read`.
  void open_external_files(const ModelProto &model);

private:
  const SharedBytes &external_file(const std::string &location);
  SharedBytes external_bytes(const TensorProto &tensor, int64_t needed);

  SharedBytes model_;
  std::filesystem::path path_;
  std::map<std::string, SharedBytes> files_;
};

} // namespace sartor::onnx
