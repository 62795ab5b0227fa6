// Keys of the compile cache.
#pragma once

#include "compiler/specialize.h"
#include "sartor/compile.h"
#include "support/io/digest.h"
#include "support/message.h"

namespace sartor {

/// The build ID of the binary that holds the compiler; empty where it was linked without one.
std::string_view compiler_identity();

/// Every key depends on the compiler's build.
class KeyHasher {
public:
  /// `purpose` keeps different kinds of key apart.
  explicit KeyHasher(std::string_view purpose) { add(compiler_identity(), purpose); }

  KeyHasher &add(const auto &...parts) {
    (digest_.add_field(to_text(parts)), ...);
    return *this;
  }
  /// Does not read an array in a mapped file whose hash this thread's `MappedFileScope` has
  /// checked.
  void add_array(const Array &array);
  std::string key() const { return digest_.hex(); }

private:
  Digest digest_;
};

/// A hash of all that the code depends on: the compiler, the options, the graph and its weights.
/// `graph` must be specialised, since pinned sizes and constants count only through it. The `cpu`
/// and `gpu` of `options` are the back ends' target keys.
std::string executable_key(const Graph &graph, const CompileOptions &options);

/// Likewise for the first variants of all functions of a model; see `LoadedModel::id`. `targets`
/// has the options for each CPU.
std::string program_key(const std::string &model_id, const Pins &pins,
                        const std::vector<CompileOptions> &targets);

} // namespace sartor
