// The .safetensors file beside a saved graph or exported source.
#pragma once

#include "graph/builder.h"
#include "support/io/atomic_file.h"

#include <set>

namespace sartor {

class WeightFile {
public:
  explicit WeightFile(TensorNames names) : names_(std::move(names)) {}

  /// Gives the key, which is the tensor's name where that is plain and free.
  std::string add(const Array &array, const Tensor &tensor);
  std::string checksum() const;
  void write(AtomicFile &draft) const;

  /// The type in which the file holds `dtype`: itself, or another of its size.
  static DType stored_type(DType dtype);
  /// Refuses to go on where `path` is a file that no export wrote, such as the user's own weights.
  static void expect_replaceable(const std::filesystem::path &path);

private:
  TensorNames names_;
  std::set<std::string> keys_;
  std::vector<NamedArrays::Entry> arrays_;
};

/// Of the keys, the shapes and the elements, whatever their order.
std::string checksum_of(const NamedArrays &weights);

} // namespace sartor
