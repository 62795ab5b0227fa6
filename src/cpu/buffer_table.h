#pragma once

#include "cpu/kernel.h"
#include "cpu/size_table.h"

#include <unordered_map>

namespace sartor::cpu {

/// Gives each tensor a buffer of the plan, and notes for how long the arena must keep it.
class BufferTable {
public:
  BufferTable(plan::PlanT &plan, SizeTable &sizes) : plan_(plan), sizes_(sizes) {}

  int add(const TensorType &type, plan::Storage storage = plan::Storage::Arena,
          int64_t position = 0);
  int add(ConstantData data);
  void bind(const Tensor &tensor, int buffer) { bound_[id_of(tensor)] = buffer; }
  /// The tensor's buffer; a new one if it has none yet.
  int of(const Tensor &tensor);

  /// Notes that one step uses these buffers together.
  void use(const std::vector<int> &buffers);
  /// Runs `add_steps`, whose steps repeat: what they read from before must last through them all.
  void repeating(const std::function<void()> &add_steps);

  /// Lays out all constants, once, in one block.
  Array write_constants() const;

private:
  plan::PlanT &plan_;
  SizeTable &sizes_;
  std::unordered_map<const void *, int> bound_;
  std::vector<std::pair<int64_t, ConstantData>> constants_;
  int64_t constant_bytes_ = 0;
  int tick_ = 0;
};

} // namespace sartor::cpu
