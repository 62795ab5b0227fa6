#include "backend/common/plan/launches.h"

#include "runtime/device/cpu/machine.h"

#include <atomic>
#include <future>

namespace sartor::codegen {

void add_faults(const std::vector<Fault> &faults, SizeTable &sizes, plan::LaunchT &launch) {
  for (const Fault &fault : faults) {
    plan::FaultT &entry = *launch.faults.emplace_back(std::make_unique<plan::FaultT>());
    entry.origin = fault.origin;
    entry.rule = fault.rule;
    entry.limit_size = sizes(fault.limit);
    entry.is_real = fault.is_real;
  }
}

void add_launches(const Generated &generated, const Chain &chain, BufferTable &buffers,
                  Steps &steps) {
  const std::vector<Tensor> &theirs = generated.tensors;
  std::vector<Tensor> ours = tensors_of(chain);
  auto own = [&](const Tensor &tensor) {
    auto place = std::ranges::find(theirs, id_of(tensor), id_of);
    return place == theirs.end() ? tensor : ours[place - theirs.begin()];
  };
  std::map<int, int> handed;
  int tick = buffers.ticks();
  auto number_of = [&](KernelBuffer buffer) {
    if (const auto *tensor = std::get_if<Tensor>(&buffer)) return buffers.of(own(*tensor));
    if (const auto *handover = std::get_if<Handover>(&buffer)) {
      auto [entry, is_new] = handed.try_emplace(handover->number);
      if (is_new) entry->second = buffers.add(TensorType{DType::uint8, {handover->bytes}});
      return entry->second;
    }
    auto &data = std::get<ConstantData>(buffer);
    for (Tensor &source : data.sources) source = own(source);
    return buffers.add(data);
  };
  for (const Recipe &recipe : generated.recipes) {
    plan::LaunchT launch = recipe.launch;
    launch.label += origins_of(chain);
    for (const KernelBuffer &buffer : recipe.buffers) launch.buffers.push_back(number_of(buffer));
    if (launch.weights >= 0) launch.weights = launch.buffers[launch.weights];
    if (launch.part_of != 0) launch.part_of = tick;
    std::vector<int> used = launch.buffers;
    buffers.use(used, add_step(steps, std::move(launch)));
  }
}

void in_parallel(size_t count, const std::function<void(size_t)> &work) {
  std::atomic<size_t> next = 0;
  auto take_turns = [&] {
    for (size_t i = next++; i < count; i = next++) work(i);
  };
  std::vector<std::future<void>> helpers;
  for (size_t threads = std::min<size_t>(available_cpus(), count); helpers.size() + 1 < threads;)
    helpers.push_back(std::async(std::launch::async | std::launch::deferred, take_turns));
  take_turns();
  for (std::future<void> &helper : helpers) helper.get();
}

} // namespace sartor::codegen
