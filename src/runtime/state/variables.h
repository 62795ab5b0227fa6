#pragma once

#include "runtime/exec/inputs.h"
#include "support/platform/fork_safety.h"

namespace sartor {

namespace vulkan {
class Device;
}

/// Whether a program for a GPU keeps such a variable there. A few integers may decide sizes.
inline bool stays_on_device(DType dtype, const Ints &shape) {
  constexpr int64_t few = 256;
  return is_float(dtype) || element_count(shape) > few;
}

/// A program's variables. A run reads the values that they had at its start, and writes the next
/// ones into spare memory, so that one that fails changes none. Once it cannot fail any more, it
/// may write over those that no one else is reading.
class Variables {
public:
  /// It shares the arrays, and never writes them. `fixed_state` names the variables that hold state
  /// of a fixed shape.
  Variables(const NamedArrays &initial, const std::vector<std::string> &fixed_state,
            vulkan::Device *gpu);

  /// The arrays are shared, and stay as they are.
  NamedArrays current() const;
  Array current(std::string_view name) const;
  /// With their own names.
  std::vector<Port> ports() const;
  using NamedView = std::pair<std::string_view, ArrayView>;
  /// Sets all of them, or else none. A `state_length` of 0 also clears the fixed-shape state that
  /// is not given. Any other new length is refused unless all of that state is given.
  void set(std::span<const NamedView> values);
  void reset_state();
  size_t size() const { return entries_.size(); }
  /// Refuses a name that no variable has.
  size_t number_of(std::string_view name) const;

  using Memory = std::shared_ptr<std::byte>;
  RunVector<Memory> snapshot() const;
  /// It has no bytes for a variable on a GPU.
  ArrayView view(size_t number, const Memory &memory) const;
  bool is_on_device(size_t number) const { return entries_[number].is_on_device; }
  void read(size_t number, const Memory &memory, std::byte *target) const;

  /// Held from `snapshot` to `commit` by a run that assigns.
  std::mutex &turn() { return turn_.get(); }
  std::byte *spare(size_t number);
  /// The same, holding the variable's value.
  std::byte *spare_copy(size_t number);
  /// While one lives, `snapshot` and `fork` wait.
  struct Overwriting {
    std::unique_lock<std::mutex> readers;
    ForkDelay forks;
  };
  Overwriting begin_overwriting() { return {std::unique_lock(gate_.get()), {}}; }
  /// For the run that is overwriting: the variable's own memory, or null where others hold that.
  std::byte *unshared(size_t number);
  /// Makes the spare memory of these variables their value.
  void commit(std::span<const size_t> numbers);

private:
  struct Entry {
    std::string name;
    DType dtype;
    Ints shape;
    Memory value, spare = nullptr;
    /// Whether `value` is still the initial array, which others hold in ways that it cannot count.
    bool is_initial = true;
    bool is_on_device = false;
    bool is_fixed_state = false;
  };

  /// The fixed-shape state that must be cleared when the length is set together with `given`.
  RunVector<size_t> state_to_clear(const ArrayView &length, std::span<const size_t> given) const;
  void clear_spare(size_t number);
  Array as_array(size_t number, const Memory &memory) const;

  vulkan::Device *gpu_;
  std::vector<Entry> entries_;
  PerProcess<std::mutex> turn_;
  mutable PerProcess<std::mutex> gate_;
};

/// The ports through which engines take and give variables that have these values.
std::vector<Port> variable_ports(const NamedArrays &values);

} // namespace sartor
