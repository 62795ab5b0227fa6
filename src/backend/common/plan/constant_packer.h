// Writes a plan's constants in the layouts that its kernels read. Zeros, and constants under 1 KiB,
// share a block. Any other is a weight: an entry of the weight store
// (runtime/memory/weight_store.h), which is not packed again while a live executable holds the same
// source bytes in the same layout.
#pragma once

#include "graph/ops.h"
#include "support/message.h"
#include "support/platform/memory.h"

namespace sartor {
class MappedFileScope;
}

namespace sartor::codegen {

/// Constant bytes that are produced at compile time, such as packed weights.
struct ConstantData {
  int64_t bytes;
  /// The graph constants, outside the region, that the bytes are made from. With none, the bytes
  /// are zeros.
  std::vector<Tensor> sources = {};
  /// Fills the bytes, which start zeroed. When a kernel is reused, `write` is called with other
  /// constants of the same types. Without it, the bytes are the elements of the only source.
  std::function<void(const std::vector<Array> &sources, std::byte *)> write = nullptr;
  /// Optional. Returns how many bytes `write` needs in addition to `bytes`.
  std::function<int64_t(const std::vector<Array> &sources)> more_bytes = nullptr;
  /// Optional; see `layout_key`. With it, `write` is skipped if its result is already in memory.
  /// Without it, the result is written, and then dropped if the store has the same bytes.
  std::string layout = {};
  /// Whether the functions take lazy sources as they are, to read them in parts or not at all.
  /// Otherwise those are computed first; see support/dtype/lazy_array.h.
  bool takes_lazy_sources = false;
};

/// Identifies a packed layout. `name` stands for the function that writes it, and `parameters` must
/// be everything that the function reads apart from its sources. With the environment variable
/// SARTOR_VERIFY, a reused weight is packed again and compared.
std::string layout_key(std::string_view name, const auto &...parameters) {
  return message(name, message(' ', parameters)...);
}

/// The `constants` and the `weights` of an `Executable`.
struct PackedConstants {
  SharedBytes block;
  std::vector<SharedBytes> weights;
};

class ConstantPacker {
public:
  /// Takes the thread's current `MappedFileScope`, so it must be constructed on the thread that
  /// runs the compile.
  ConstantPacker();

  /// Where a constant will be: entry `weight` of the weights, or if that is -1, at the byte offset
  /// `position` of the block.
  struct Place {
    int64_t bytes;
    int64_t position = 0;
    int weight = -1;
  };
  /// Reserves the constant's place. Its `write` is not called until `pack`.
  Place add(const ConstantData &data);

  /// Writes all constants. Call it once, on any thread. Before each batch, any `pace` gets the
  /// bytes that will be left to write after it, and may block until there is room.
  PackedConstants pack(const std::function<void(int64_t)> &pace = nullptr) const;
  /// The packed size of the weights that the model stores in 8 bits or fewer.
  int64_t quantized_bytes() const;

private:
  struct Job {
    Place place;
    std::vector<Array> sources;
    decltype(ConstantData::write) write;
    std::string layout;
    bool takes_lazy_sources;

    /// The sources to call `write` with. What they compute is freed with them.
    std::vector<Array> readable_sources() const;
  };
  using JobReference = std::reference_wrapper<const Job>;
  static Job job_for(const ConstantData &data);
  int64_t weight_bytes() const;
  class Packing;

  /// The mapped files that sources may lie in, or null.
  const MappedFileScope *files_;
  std::vector<Job> small_jobs_, weight_jobs_;
  int64_t block_bytes_ = 0;
};

} // namespace sartor::codegen
