// The values of a program's variables, which a run changes either completely or not at all.
//
// State is the variables that carry a sequence from run to run; see sartor/state.h. State that
// grows, such as a KV cache, has its length in the variable `state_length`. Fixed-shape state, such
// as an RNN's, has no length. A `number` is a variable's position in `initial`.
#pragma once

#include "runtime/exec/inputs.h"
#include "support/platform/fork_safety.h"

namespace sartor {

namespace hal {
class Device;
}

/// Whether a GPU program keeps such a variable in device memory. Small integer tensors stay on the
/// host, since they may decide sizes.
inline bool stays_on_device(DType dtype, const Ints &shape) {
  constexpr int64_t few = 256;
  return is_float(dtype) || element_count(shape) > few;
}

/// Variables are double-buffered. A run reads a snapshot taken at its start and writes new values
/// to spare memory, so a failed run changes nothing. Once a run can no longer fail, it may
/// overwrite in place the variables that no one else is reading. A large variable that runs change
/// only in part is sparse: its pages of zeros take no memory (support/platform/zero_pages.h).
class Variables {
public:
  /// Shares the `initial` arrays, and never writes to them. `fixed_state` names the variables that
  /// hold state of a fixed shape. `gpu` is null for a CPU program.
  Variables(const NamedArrays &initial, const std::vector<std::string> &fixed_state,
            hal::Device *gpu);

  /// The returned arrays are shared, and later runs do not change them.
  NamedArrays current() const;
  Array current(std::string_view name) const;
  /// The variables' types, under their own names and not those of `variable_port_name`.
  std::vector<Port> ports() const;
  using NamedView = std::pair<std::string_view, ArrayView>;
  /// Sets all of `values`, or none if it throws, as it does on an unknown name, type or shape. A
  /// `state_length` of 0 also zeroes the fixed-shape state that is not given. Any other new length
  /// is rejected unless all of that state is given.
  void set(std::span<const NamedView> values);
  /// Zeroes `state_length` and the fixed-shape state.
  void reset_state();
  size_t size() const { return entries_.size(); }
  /// Throws if no variable has that name.
  size_t number_of(std::string_view name) const;

  using Memory = std::shared_ptr<std::byte>;
  /// The memory of each variable's current value, which no run changes while it is held. It is a
  /// device address if the variable `is_on_device`.
  RunVector<Memory> snapshot() const;
  /// `memory` is the variable's entry of a `snapshot`. For a variable on a GPU, the view has no
  /// data.
  ArrayView view(size_t number, const Memory &memory) const;
  bool is_on_device(size_t number) const { return entries_[number].is_on_device; }
  /// Copies such an entry to host memory, from the GPU if need be.
  void read(size_t number, const Memory &memory, std::byte *target) const;

  /// Serialises the runs that assign variables: each holds it from `snapshot` to `commit`.
  std::mutex &writer_mutex() { return writer_.get(); }
  /// Uninitialised memory for the variable's next value. The caller must hold `writer_mutex`.
  std::byte *spare(size_t number);
  /// Like `spare`, but filled with a copy of the variable's value, which is sparse if it is large.
  std::byte *spare_copy(size_t number);
  /// While an `Overwriting` exists, `snapshot` and `fork` block.
  struct Overwriting {
    std::unique_lock<std::mutex> readers;
    ForkDelay forks;
  };
  Overwriting begin_overwriting() { return {std::unique_lock(gate_.get()), {}}; }
  /// For the run that is overwriting: the variable's own memory, or null if it is still the initial
  /// array, or if anyone but that run's snapshot holds it.
  std::byte *unshared(size_t number);
  /// Makes the spare memory of these variables their value.
  void commit(std::span<const size_t> numbers);

private:
  struct Entry {
    std::string name;
    DType dtype;
    Ints shape;
    Memory value, spare = nullptr;
    /// Whether `value` is the initial array, whose other owners `use_count` does not see, or
    /// `shared_zeros`. Neither may be written.
    bool is_initial = true;
    bool is_on_device = false;
    bool is_fixed_state = false;
  };

  /// The fixed-shape state that must be cleared when the length is set together with `given`.
  RunVector<size_t> state_to_clear(const ArrayView &length, std::span<const size_t> given) const;
  void clear_spare(size_t number);
  /// The current value's bytes, which are not to be read if it `is_on_device`.
  std::span<const std::byte> value_bytes(size_t number) const;
  Array as_array(size_t number, const Memory &memory) const;

  hal::Device *gpu_;
  std::vector<Entry> entries_;
  PerProcess<std::mutex> writer_;
  mutable PerProcess<std::mutex> gate_;
};

/// The engine ports, named by `variable_port_name`, for variables that have these values.
std::vector<Port> variable_ports(const NamedArrays &values);

} // namespace sartor
