// The .safetensors file beside a saved graph or exported source.
#pragma once

#include "graph/builder.h"
#include "support/io/atomic_file.h"

#include <set>

namespace sartor {

class WeightFile {
public:
  explicit WeightFile(TensorNames names) : names_(std::move(names)) {}

  /// Records `array`, the value of `tensor`. Returns its key: the tensor's name if that is short
  /// printable ASCII and unused, or else "constant_N".
  std::string add(const Array &array, const Tensor &tensor);
  /// Like `add`, but stores elements of fewer than eight bits as a bit stream; see docs/formats.md.
  std::string add_packed(const Array &array, const Tensor &tensor);
  bool has_bit_streams() const { return has_bit_streams_; }
  std::string checksum() const;
  /// The caller commits `output`.
  void write(AtomicFile &output) const;

  /// The type under which the file stores `dtype`: `dtype` itself, or another type of equal size.
  static DType stored_type(DType dtype);
  /// Throws if `path` is an existing file that no export wrote, such as the user's own weights.
  static void expect_replaceable(const std::filesystem::path &path);

private:
  TensorNames names_;
  std::set<std::string> keys_;
  std::vector<NamedArrays::Entry> arrays_;
  bool has_bit_streams_ = false;
};

/// The array that `add` or `add_packed` stored under `key`, with its own element type.
Array stored_weight(const std::map<std::string, Array> &file, const std::string &key, DType dtype);

/// A hash of the keys, shapes and elements, independent of the order of the arrays.
std::string checksum_of(const NamedArrays &weights);

} // namespace sartor
