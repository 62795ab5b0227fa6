#include "runtime/executor.h"

#include "base/integer.h"
#include "base/requirement.h"
#include "runtime/machine.h"

#include <chrono>
#include <cstring>
#include <mutex>

namespace sartor {
namespace {

// Below this many cycles, handing tiles to another core costs more than it saves.
constexpr int64_t least_shared_cost = 4000;

/// One kernel launch, as the pool's threads see it.
struct KernelCall {
  Kernel kernel;
  std::byte *const *buffers;
  const int64_t *dims;
  std::byte *scratch;
  int64_t scratch_bytes;

  std::mutex fault_mutex = {};
  int32_t fault = 0;
  int64_t faulty_value = 0;

  static void run_tiles(void *context, int thread, int64_t first, int64_t end) {
    auto &call = *static_cast<KernelCall *>(context);
    std::byte *scratch = call.scratch + thread * call.scratch_bytes;
    if (int32_t fault = call.kernel(call.buffers, call.dims, first, end, scratch)) {
      std::scoped_lock lock(call.fault_mutex);
      call.fault = fault;
      std::memcpy(&call.faulty_value, scratch, sizeof(call.faulty_value));
    }
  }
};

int64_t combine(plan::SizeOp op, int64_t a, int64_t b) {
  switch (op) {
  case plan::SizeOp::Add: return checked_add(a, b);
  case plan::SizeOp::Multiply: return checked_multiply(a, b);
  case plan::SizeOp::FloorDivide: return floor_divide(a, b);
  case plan::SizeOp::Min: return std::min(a, b);
  case plan::SizeOp::Max: return std::max(a, b);
  case plan::SizeOp::Broadcast: return a == 1 ? b : a;
  default: fail("the plan has the unknown size operation ", static_cast<int>(op));
  }
}

} // namespace

Executor::Executor(LoadedPlan &loaded)
    : loaded_(loaded), plan_(loaded.plan), addresses_(plan_.buffers()->size()) {
  for (uint32_t i = 0; i < plan_.buffers()->size(); ++i) {
    const plan::Buffer &buffer = *plan_.buffers()->Get(i);
    if (buffer.storage() == plan::Storage::Arena) arena_buffers_.push_back(i);
  }
  std::ranges::stable_sort(arena_buffers_, {},
                           [&](uint32_t i) { return plan_.buffers()->Get(i)->first_use(); });
}

NamedArrays Executor::run(const Bindings &bindings, const NamedArrays &inputs,
                          const std::vector<Port> &outputs) {
  if (prepared_ != bindings) prepare(bindings);
  NamedArrays results;
  for (uint32_t i = 0; i < outputs.size(); ++i) {
    Ints shape;
    for (int size : *plan_.outputs()->Get(i)->shape_sizes()) shape.push_back(sizes_[size]);
    results.set(outputs[i].name, Array::empty(outputs[i].type.dtype, std::move(shape)));
  }
  for (uint32_t i = 0; i < addresses_.size(); ++i) {
    const plan::Buffer &buffer = *plan_.buffers()->Get(i);
    if (buffer.storage() == plan::Storage::Constant)
      addresses_[i] = loaded_.constants + buffer.position();
    if (buffer.storage() == plan::Storage::Input)
      addresses_[i] =
          inputs.at(plan_.inputs()->Get(buffer.position())->name()->string_view()).bytes();
    if (buffer.storage() == plan::Storage::Output)
      addresses_[i] = results.begin()[buffer.position()].second.bytes();
  }
  StandardFloatMode float_mode;
  if (loaded_.guarded_side)
    execute_guarded(*loaded_.guarded_side);
  else
    execute(*plan_.steps());
  return results;
}

void Executor::execute_guarded(GuardedSide side) {
  prepared_.reset(); // The arena's addresses are set again by the next run.
  std::vector<std::shared_ptr<std::byte>> blocks{allocate_guarded(blocks_[0].bytes, side)};
  scratch_ = blocks[0].get();
  std::vector<std::byte *> real = addresses_;
  for (uint32_t i = 0; i < real.size(); ++i) {
    const plan::Buffer &buffer = *plan_.buffers()->Get(i);
    addresses_[i] = blocks.emplace_back(allocate_guarded(bytes_of(buffer), side)).get();
    if (buffer.storage() == plan::Storage::Input || buffer.storage() == plan::Storage::Constant)
      std::copy_n(real[i], bytes_of(buffer), addresses_[i]);
  }
  execute(*plan_.steps());
  for (uint32_t i = 0; i < real.size(); ++i)
    if (const plan::Buffer &buffer = *plan_.buffers()->Get(i);
        buffer.storage() == plan::Storage::Output)
      std::copy_n(addresses_[i], bytes_of(buffer), real[i]);
}

void Executor::prepare(const Bindings &bindings) {
  prepared_.reset();
  evaluate_sizes(bindings);
  for (const plan::Check *requirement : *plan_.checks()) check(*requirement);
  place_buffers();
  prepared_ = bindings;
}

void Executor::evaluate_sizes(const Bindings &bindings) {
  sizes_.clear();
  for (const plan::Size *size : *plan_.sizes()) {
    if (size->op() == plan::SizeOp::Constant)
      sizes_.push_back(size->a());
    else if (size->op() == plan::SizeOp::Symbol)
      sizes_.push_back(bindings.at(plan_.symbols()->Get(size->a())->str()));
    else
      sizes_.push_back(combine(size->op(), sizes_[size->a()], sizes_[size->b()]));
  }
}

int64_t Executor::largest_scratch(const Steps &steps) const {
  int64_t largest = 0;
  for (const plan::Step *step : steps) {
    if (const plan::Launch *launch = step->action_as_Launch())
      largest = std::max(largest, sizes_[launch->scratch_size()]);
    if (const plan::Loop *loop = step->action_as_Loop())
      largest =
          std::max({largest, largest_scratch(*loop->condition()), largest_scratch(*loop->body())});
  }
  return largest;
}

int64_t Executor::bytes_of(const plan::Buffer &buffer) const {
  // A size may be negative in a loop whose checks would fail if it ran.
  return std::max<int64_t>(sizes_[buffer.bytes_size()], 0);
}

void Executor::place_buffers() {
  // Whole pages, so that one thread's prefetcher leaves the next one's scratch alone.
  constexpr int64_t page_bytes = 4096;
  scratch_bytes_ =
      checked_add(largest_scratch(*plan_.steps()), page_bytes) / page_bytes * page_bytes;
  blocks_.assign(1, {checked_multiply(scratch_bytes_, loaded_.pool.threads()), 0, INT32_MAX});
  for (uint32_t i : arena_buffers_) {
    const plan::Buffer &buffer = *plan_.buffers()->Get(i);
    blocks_.push_back({bytes_of(buffer), buffer.first_use(), buffer.last_use()});
  }
  arena_.place(blocks_);
  scratch_ = arena_.data() + blocks_[0].offset;
  for (size_t i = 0; i < arena_buffers_.size(); ++i)
    addresses_[arena_buffers_[i]] = arena_.data() + blocks_[i + 1].offset;
}

void Executor::execute(const Steps &steps) {
  for (const plan::Step *step : steps) {
    if (const plan::Launch *kernel = step->action_as_Launch()) {
      launch(*kernel);
    } else if (const plan::Check *requirement = step->action_as_Check()) {
      check(*requirement);
    } else if (const plan::Copy *copy = step->action_as_Copy()) {
      std::copy_n(addresses_[copy->source()], bytes_of(*plan_.buffers()->Get(copy->target())),
                  addresses_[copy->target()]);
    } else if (const plan::Loop *loop = step->action_as_Loop()) {
      for (execute(*loop->condition()); *addresses_[loop->flag()] != std::byte{0};
           execute(*loop->condition()))
        execute(*loop->body());
    } else {
      fail("the plan has the unknown step ", static_cast<int>(step->action_type()));
    }
  }
}

void Executor::check(const plan::Check &check) const {
  int64_t a = sizes_[check.a_size()];
  int64_t b = sizes_[check.b_size()];
  if (!holds(static_cast<Relation>(check.relation()), a, b))
    fail(check.origin()->str(), ": ", fill_rule(check.rule()->str(), to_text(a), to_text(b)));
}

void Executor::launch(const plan::Launch &launch) {
  int64_t tiles = sizes_[launch.tiles_size()];
  if (tiles <= 0) return;
  kernel_buffers_.clear();
  for (int buffer : *launch.buffers()) kernel_buffers_.push_back(addresses_[buffer]);
  kernel_dims_.clear();
  for (int size : *launch.argument_sizes()) kernel_dims_.push_back(sizes_[size]);
  KernelCall call{loaded_.image.kernel_at(plan_.kernel_offsets()->Get(launch.kernel())),
                  kernel_buffers_.data(), kernel_dims_.data(), scratch_, scratch_bytes_};

  using Clock = std::chrono::steady_clock;
  Clock::time_point start = loaded_.observer ? Clock::now() : Clock::time_point();
  if (sizes_[launch.cost_size()] < least_shared_cost)
    KernelCall::run_tiles(&call, 0, 0, tiles);
  else
    loaded_.pool.run(tiles, KernelCall::run_tiles, &call);
  if (loaded_.observer)
    loaded_.observer(launch.label()->string_view(),
                     std::chrono::duration<double>(Clock::now() - start).count());

  if (call.fault == 0) return;
  const plan::Fault &fault = *launch.faults()->Get(call.fault - 1);
  fail(fault.origin()->str(), ": ",
       fill_rule(fault.rule()->str(), to_text(call.faulty_value),
                 to_text(sizes_[fault.limit_size()])));
}

} // namespace sartor
