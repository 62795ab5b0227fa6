#pragma once

#include "backend/common/plan/size_table.h"
#include "graph/ops.h"
#include "support/platform/memory.h"

#include <set>
#include <unordered_map>

namespace sartor::codegen {

/// Bytes that the compiler lays out, such as packed weights.
struct ConstantData {
  int64_t bytes;
  /// Constants of the graph around the region. Without any, the bytes are zeros.
  std::vector<Tensor> sources = {};
  /// Finds the bytes zeroed. It may serve other constants of the sources' types.
  std::function<void(const std::vector<Array> &sources, std::byte *)> write = nullptr;
  /// If set, it gives the bytes that `write` needs beyond `bytes`.
  std::function<int64_t(const std::vector<Array> &sources)> more_bytes = nullptr;
  /// Unless it is empty, data with the same name and first source is stored once.
  std::string name = {};
};

/// Bytes that one launch of a region hands to the next. Those with one `number` are the same.
struct Workspace {
  Dim bytes;
  int number = 0;
};

/// A tensor of the graph around the region, or data of the kernel's own.
using KernelBuffer = std::variant<Tensor, ConstantData, Workspace>;

/// Gives each tensor a buffer of the plan, and notes for how long the arena must keep it.
class BufferTable {
public:
  BufferTable(plan::PlanT &plan, SizeTable &sizes) : plan_(plan), sizes_(sizes) {}

  int add(const TensorType &type, plan::Storage storage, int64_t position);
  /// A temporary. One that `is_copied_into` is written by copies alone, and takes their size.
  int add(const TensorType &type, bool is_copied_into = false);
  int add(const ConstantData &data);
  void bind(const Tensor &tensor, int buffer) {
    bound_[{id_of(tensor), device_of(buffer)}] = buffer;
  }
  /// The tensor's buffer; a new one if it has none yet.
  int of(const Tensor &tensor);
  /// The one that holds it so far: that on `device`, or else that on the other.
  std::optional<int> holder_of(const Tensor &tensor) const;
  /// Forgets the tensor's copy in `buffer`.
  void unbind(const Tensor &tensor, int buffer) {
    bound_.erase({id_of(tensor), device_of(buffer)});
  }
  plan::Device device_of(int buffer) const { return plan_.buffers[buffer]->device; }

  /// The buffer of an input or an output.
  int find(plan::Storage storage, int64_t position) const;
  bool is_first_used_by(int buffer, const plan::StepT &step) const {
    return steps_[plan_.buffers[buffer]->first_use] == &step;
  }

  /// It starts at 1, and grows with each `use`.
  int ticks() const { return static_cast<int>(steps_.size()); }
  /// Notes that `step` uses these buffers together.
  void use(const std::vector<int> &buffers, plan::StepT &step);
  /// Runs `add_steps`, which fills `step` with steps that may repeat or be skipped: what they use
  /// from before must last through them all.
  void nested(plan::StepT &step, const std::function<void()> &add_steps);
  /// Has each buffer on the heap given back after its last step.
  void add_releases();

  /// Lays out all constants, once, in one block.
  SharedBytes write_constants() const;

  /// That of the buffers which `add` and `of` give.
  plan::Device device = plan::Device::Cpu;

private:
  plan::PlanT &plan_;
  SizeTable &sizes_;
  std::map<std::pair<const void *, plan::Device>, int> bound_;
  std::map<std::pair<std::string, const void *>, int> named_;
  struct ConstantWriter {
    std::vector<Array> sources;
    int64_t offset;
    decltype(ConstantData::write) write;
  };
  std::vector<ConstantWriter> constant_writers_;
  int64_t constant_bytes_ = 0;
  /// The step of each tick, from 1.
  std::vector<plan::StepT *> steps_{nullptr};
  /// The buffers that their first step must allocate.
  std::set<int> unallocated_;
  /// What the innermost nested steps have used so far.
  std::vector<int> used_;
};

} // namespace sartor::codegen
