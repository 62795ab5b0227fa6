// Adapts the C API's `sartor_input` and `sartor_output` entries to a run's inputs and outputs.
#pragma once

#include "runtime/exec/function.h"
#include "sartor/runtime.h"

namespace sartor::c_api {

/// A view of the caller's shape and data. Throws if the entry is invalid, and names the input
/// `name`. With `may_lack_data`, its data pointer may be null.
ArrayView view_of(const sartor_input &entry, std::string_view name, bool may_lack_data);

/// Views of the caller's entries, which must outlive this object. An entry without a name is for
/// the input at its own position. The entries that name one list input form that list.
class CallerInputs {
public:
  CallerInputs(const PortIndex &ports, std::span<const sartor_input> entries, bool may_lack_data);
  CallerInputs(const CallerInputs &) = delete;
  CallerInputs &operator=(const CallerInputs &) = delete;

  RunVector<NamedInput> inputs;
  /// Every tensor that was given. `inputs` points into it.
  RunVector<ArrayView> arrays;
};

/// Puts a run's outputs in the caller's buffers, and their types and shapes in the entries. An
/// output without an entry is discarded, and a list takes an entry for each tensor. A buffer that
/// is too small does not throw, but sets `shortage`.
class CallerOutputs : public OutputSink {
public:
  /// With `only_shapes`, the plan's steps are not run, and small buffers are not an error. Throws
  /// on an unknown name, or a repeated one that is not a list's.
  CallerOutputs(const PortIndex &ports, std::span<sartor_output> entries, bool only_shapes);

  std::byte *place(int position, const ArrayView &unplaced) override;
  void give(int position, const List &list, const TensorType &type) override;
  void foresee(int position, std::span<const int64_t> shape) override;
  bool wants_run(bool is_complete) override {
    return !only_shapes_ && (!is_complete || shortage_.empty());
  }
  void restart() override { shortage_.clear(); }

  /// Throws if two outputs overlap in memory, or an output overlaps one of `inputs`.
  void expect_apart(std::span<const ArrayView> inputs) const;
  /// The error message for the first output whose buffer is too small; empty if all fit.
  const std::string &shortage() const { return shortage_; }

private:
  /// Returns the entry's buffer, or null if it is too small.
  std::byte *fill(size_t entry, const ArrayView &array);

  const std::vector<Port> &ports_;
  std::span<sartor_output> entries_;
  /// The output port index of each entry.
  RunVector<int> positions_;
  /// The first entry of each output port, or -1.
  RunVector<int> first_entries_;
  bool only_shapes_;
  std::string shortage_;
};

} // namespace sartor::c_api
