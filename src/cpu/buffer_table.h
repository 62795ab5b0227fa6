#pragma once

#include "base/memory.h"
#include "cpu/kernel.h"
#include "cpu/size_table.h"

#include <set>
#include <unordered_map>

namespace sartor::cpu {

/// Gives each tensor a buffer of the plan, and notes for how long the arena must keep it.
class BufferTable {
public:
  BufferTable(plan::PlanT &plan, SizeTable &sizes) : plan_(plan), sizes_(sizes) {}

  int add(const TensorType &type, plan::Storage storage, int64_t position);
  /// A temporary. One that `is_copied_into` is written by copies alone, and takes their size.
  int add(const TensorType &type, bool is_copied_into = false);
  int add(const ConstantData &data);
  void bind(const Tensor &tensor, int buffer) { bound_[id_of(tensor)] = buffer; }
  /// The tensor's buffer; a new one if it has none yet.
  int of(const Tensor &tensor);

  /// The buffer of an input or an output.
  int find(plan::Storage storage, int64_t position) const;
  bool is_first_used_by(int buffer, const plan::StepT &step) const {
    return steps_[plan_.buffers[buffer]->first_use] == &step;
  }

  /// Notes that `step` uses these buffers together.
  void use(const std::vector<int> &buffers, plan::StepT &step);
  /// Runs `add_steps`, which fills `step` with steps that may repeat or be skipped: what they use
  /// from before must last through them all.
  void nested(plan::StepT &step, const std::function<void()> &add_steps);
  /// Has each buffer on the heap given back after its last step.
  void add_releases();

  /// Lays out all constants, once, in one block.
  SharedBytes write_constants() const;

private:
  plan::PlanT &plan_;
  SizeTable &sizes_;
  std::unordered_map<const void *, int> bound_;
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

} // namespace sartor::cpu
