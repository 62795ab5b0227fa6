// Assigns the buffers of a plan, and tracks their live ranges. Buffers are given by their index in
// `Plan.buffers`; see runtime/plan.fbs.
#pragma once

#include "backend/common/plan/constant_packer.h"
#include "backend/common/plan/size_table.h"
#include "graph/ops.h"
#include "support/platform/memory.h"

#include <set>
#include <unordered_map>

namespace sartor::codegen {

/// Temporary memory that the launches of one fusion group share. Equal `number`s mean the same
/// buffer.
struct Workspace {
  Dim bytes;
  int number = 0;
};

/// A kernel's buffer argument: a graph tensor outside the region, or the kernel's own data.
using KernelBuffer = std::variant<Tensor, ConstantData, Workspace>;

/// Gives each tensor a buffer of the plan, and records the live ranges that the arena needs.
class BufferTable {
public:
  BufferTable(plan::PlanT &plan, SizeTable &sizes) : plan_(plan), sizes_(sizes) {}

  /// `position` is as in `Buffer.position`: the index of an input or an output, or a constant's
  /// byte offset.
  int add(const TensorType &type, plan::Storage storage, int64_t position);
  /// Adds a temporary: on the heap if it is a list or its size depends on data, and otherwise in
  /// the arena. With `is_copied_into`, only `Copy` steps write it, and they allocate it at their
  /// source's size.
  int add(const TensorType &type, bool is_copied_into = false);
  int add(const ConstantData &data);
  /// Records that `buffer` holds the tensor. A tensor may have one buffer on each device.
  void bind(const Tensor &tensor, int buffer) {
    bound_[{id_of(tensor), device_of(buffer)}] = buffer;
  }
  /// The tensor's buffer on the current device, the member `device`. If there is none, adds a
  /// constant or an unwritten temporary; it never copies from another device.
  int of(const Tensor &tensor);
  /// An existing buffer that holds the tensor, on `device` if possible and otherwise on any device.
  std::optional<int> holder_of(const Tensor &tensor) const;
  /// Forgets the tensor's copy in `buffer`.
  void unbind(const Tensor &tensor, int buffer) {
    bound_.erase({id_of(tensor), device_of(buffer)});
  }
  plan::Device device_of(int buffer) const { return plan_.buffers[buffer]->device; }

  /// The buffer of the input or output at `position`, which must exist.
  int find(plan::Storage storage, int64_t position) const;
  bool is_first_used_by(int buffer, const plan::StepT &step) const {
    return steps_[plan_.buffers[buffer]->first_use] == &step;
  }

  /// The clock for live ranges. Starts at 1, and advances with each `use`.
  int ticks() const { return static_cast<int>(steps_.size()); }
  /// Records that `step` uses these buffers at the same time. If it is the first to use one whose
  /// size depends on data, it also allocates that.
  void use(const std::vector<int> &buffers, plan::StepT &step);
  /// Runs `add_steps`, which fills the loop or branch `step`. Earlier buffers that the nested steps
  /// use stay live until the end of `step`.
  void nested(plan::StepT &step, const std::function<void()> &add_steps);
  /// Makes the last step that uses each heap buffer release it.
  void add_releases();

  /// Holds every constant that was added.
  const ConstantPacker &packer() const { return packer_; }

  /// The device of the buffers that `add` and `of` return; the caller sets it. Lists are always on
  /// the host.
  plan::Device device = plan::Device::Cpu;

private:
  plan::PlanT &plan_;
  SizeTable &sizes_;
  std::map<std::pair<const void *, plan::Device>, int> bound_;
  ConstantPacker packer_;
  /// The step of each tick, from 1.
  std::vector<plan::StepT *> steps_{nullptr};
  /// Buffers of data-dependent size, which the first step that uses them must allocate.
  std::set<int> unallocated_;
  /// The buffers used so far within the innermost `nested` call.
  std::vector<int> used_;
};

} // namespace sartor::codegen
