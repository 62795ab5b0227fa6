// The C API's entries, as the inputs and the outputs of a run.
#pragma once

#include "runtime/exec/function.h"
#include "sartor/runtime.h"

namespace sartor::c_api {

/// Refuses an entry that makes no sense. With `may_lack_data`, a null pointer will do.
ArrayView view_of(const sartor_input &entry, std::string_view name, bool may_lack_data);

class CallerInputs {
public:
  CallerInputs(const Signature &signature, std::span<const sartor_input> entries,
               bool may_lack_data);
  CallerInputs(const CallerInputs &) = delete;
  CallerInputs &operator=(const CallerInputs &) = delete;

  RunVector<NamedInput> inputs;
  RunVector<ArrayView> arrays;
};

class CallerOutputs : public OutputSink {
public:
  /// Where `only_shapes`, it wants no run, and lacks no room.
  CallerOutputs(const std::vector<Port> &ports, std::span<sartor_output> entries, bool only_shapes);

  std::byte *place(int position, const ArrayView &unplaced) override;
  void give(int position, const List &list, const TensorType &type) override;
  void foresee(int position, std::span<const int64_t> shape) override;
  bool wants_run(bool is_complete) override {
    return !only_shapes_ && (!is_complete || shortage_.empty());
  }
  void restart() override { shortage_.clear(); }

  /// Refuses memory that two outputs share, or an output and one of `inputs`.
  void expect_apart(std::span<const ArrayView> inputs) const;
  /// The message for the first output that lacks room; empty where none does.
  const std::string &shortage() const { return shortage_; }

private:
  /// Gives the entry's memory, or null where it is too small.
  std::byte *fill(size_t entry, const ArrayView &array);

  const std::vector<Port> &ports_;
  std::span<sartor_output> entries_;
  /// The port of each entry.
  RunVector<int> positions_;
  bool only_shapes_;
  std::string shortage_;
};

} // namespace sartor::c_api
