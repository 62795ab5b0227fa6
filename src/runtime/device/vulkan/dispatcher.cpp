#include "runtime/device/vulkan/dispatcher.h"

#include "support/shape/requirement.h"

#include <bit>

namespace sartor::vulkan {
namespace {

double real_value(const RunErrorRecord &record) {
  return record.bits == 64 ? std::bit_cast<double>(record.value)
                           : std::bit_cast<float>(static_cast<int32_t>(record.value));
}

} // namespace

void Dispatcher::launch(const plan::Launch &launch, SizeValues &sizes, const Buffers &buffers) {
  // Flush now and then: a long loop that reads no result would queue commands without bound.
  constexpr size_t max_commands = 1 << 14;
  if (queue_.size() > max_commands) wait(false);
  auto narrowed = [&](int size) {
    if (!std::in_range<int32_t>(sizes[size]))
      fail(launch.label()->str(), ": expected sizes below 2^31 on a GPU, got ", sizes[size]);
    return static_cast<int32_t>(sizes[size]);
  };
  auto buffer_count = static_cast<int>(launch.buffers()->size());
  auto size_count = static_cast<int>(launch.argument_sizes()->size());
  Arguments arguments{};
  MoreArguments *more = nullptr;
  if (int count = std::max(buffer_count - pushed_buffers, size_count - pushed_sizes); count > 0) {
    Queue::Staged table = queue_.stage(count * int64_t{sizeof(MoreArguments)}, Use::upload);
    more = reinterpret_cast<MoreArguments *>(table.mapped);
    arguments.more = std::bit_cast<uint64_t>(table.address);
  }
  for (int i = 0; i < size_count; ++i) {
    int32_t value = narrowed(launch.argument_sizes()->Get(i));
    if (i < pushed_sizes)
      arguments.sizes[i] = value;
    else
      more[i - pushed_sizes].size = value;
  }
  for (int i = 0; i < buffer_count; ++i) {
    int buffer = launch.buffers()->Get(i);
    if (buffers.bytes(buffer) > max_tensor_bytes)
      fail(launch.label()->str(), ": expected tensors of ", max_tensor_bytes,
           " bytes at most on a GPU, got ", buffers.bytes(buffer));
    (i < pushed_buffers ? arguments.buffers[i] : more[i - pushed_buffers].buffer) =
        std::bit_cast<uint64_t>(buffers.address(buffer));
    queue_.touch({buffers.address(buffer), buffers.bytes(buffer),
                  launch.written() && contains(*launch.written(), i), launch.part_of()});
  }
  arguments.run_errors = watch(launch, sizes);
  queue_.dispatch(resident_.pipeline(launch.kernel()), arguments, narrowed(launch.tiles_size()));
}

uint64_t Dispatcher::watch(const plan::Launch &launch, SizeValues &sizes) {
  bool probes_loops = resident_.device.adapter.limits_loops;
  if (launch.run_errors()->size() == 0 && !probes_loops) return 0;
  Queue::Staged records = queue_.stage(
      (launch.run_errors()->size() + 1) * int64_t{sizeof(RunErrorRecord)}, Use::download);
  auto *record = reinterpret_cast<RunErrorRecord *>(records.mapped);
  for (const plan::RunError *run_error : *launch.run_errors()) {
    *record = {};
    watched_.push_back({*run_error, sizes[run_error->limit_size()], record++});
  }
  *record = {0, probes_loops ? loop_probe_count : 0};
  if (probes_loops) probes_.emplace_back(&launch, record);
  return std::bit_cast<uint64_t>(records.address);
}

void Dispatcher::copy(const hal::Transfer &transfer, hal::MemorySpace from, hal::MemorySpace to) {
  const auto &[source, target, bytes] = transfer;
  bool to_host = to == hal::MemorySpace::host;
  if (from == hal::MemorySpace::device)
    return to_host ? queue_.download(source, target, bytes) : queue_.copy(source, target, bytes);
  // The host touches these bytes at once, so queued downloads into them must complete first.
  if (queue_.will_write(source, bytes) || (to_host && queue_.will_write(target, bytes)))
    wait(false);
  if (to_host)
    std::copy_n(source, bytes, target);
  else
    queue_.upload(source, target, bytes);
}

double Dispatcher::wait(bool timed) {
  double seconds = queue_.finish(timed);
  for (const auto &[launch, record] : probes_)
    if (record->bits != 0)
      fail(launch->label()->str(),
           ": expected a driver that runs loops to their end, got a lavapipe that stopped this "
           "kernel after 65,535 iterations: use Mesa 26 or later, or the CPU");
  probes_.clear();
  for (const auto &[run_error, limit, record] : watched_)
    if (record->bits != 0)
      fail(run_error.source_loc()->str(), ": ",
           fill_rule(run_error.rule()->str(),
                     run_error.is_real() ? to_text(real_value(*record)) : to_text(record->value),
                     to_text(limit)));
  watched_.clear();
  return seconds;
}

void Dispatcher::wait_for_downloads() {
  if (queue_.has_downloads()) wait(false);
}

void Dispatcher::discard() {
  queue_.discard();
  probes_.clear();
  watched_.clear();
}

} // namespace sartor::vulkan
