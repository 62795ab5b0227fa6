#include "runtime/device/vulkan/queue.h"

#include "support/integer.h"
#include "support/platform/memory.h"

#include <utility>

namespace sartor::vulkan {

std::shared_ptr<std::byte> Queue::allocate(int64_t bytes) {
  std::shared_ptr<std::byte> block = device_.memory.allocate(bytes);
  return {block.get(), [this, block](std::byte *) {
            if (size() > 0) retired_.push_back(block);
          }};
}

Queue::Staged Queue::stage(int64_t bytes, Use use) {
  constexpr int64_t min_block_bytes = 64 << 10;
  auto &[blocks, current, used] = use == Use::upload ? uploads_ : results_;
  for (; current < blocks.size() && used + bytes > blocks[current]->bytes; ++current) used = 0;
  if (current == blocks.size()) {
    int64_t grown = blocks.empty() ? min_block_bytes : 2 * blocks.back()->bytes;
    blocks.push_back(device_.memory.allocate_whole(
        std::max(bytes, std::min(grown, device_.adapter.allocation_bytes)), use));
  }
  int64_t offset = std::exchange(used, round_up(used + bytes, cache_line_bytes));
  return {blocks[current]->mapped + offset, blocks[current]->address + offset};
}

void Queue::upload(const std::byte *source, std::byte *target, int64_t bytes) {
  if (bytes == 0) return;
  Staged staged = stage(bytes, Use::upload);
  std::copy_n(source, bytes, staged.mapped);
  copy(staged.address, target, bytes);
}

void Queue::download(const std::byte *source, std::byte *target, int64_t bytes) {
  if (bytes == 0) return;
  Staged staged = stage(bytes, Use::download);
  copy(source, staged.address, bytes);
  downloads_.push_back({staged.mapped, target, bytes});
}

void Queue::copy(const std::byte *source, const std::byte *target, int64_t bytes) {
  if (bytes == 0) return;
  const Allocation &from = device_.memory.allocation_at(source),
                   &to = device_.memory.allocation_at(target);
  touch({source, bytes, false});
  touch({target, bytes, true});
  list_.commands.push_back(
      {.source = from.buffer,
       .target = to.buffer,
       .source_serial = from.serial,
       .target_serial = to.serial,
       .region = {static_cast<uint64_t>(source - from.address),
                  static_cast<uint64_t>(target - to.address), static_cast<uint64_t>(bytes)},
       .touches_end = list_.touches.size()});
}

bool Queue::will_write(const std::byte *start, int64_t bytes) const {
  return std::ranges::any_of(downloads_, [&](const hal::Transfer &download) {
    return start < download.target + download.bytes && download.target < start + bytes;
  });
}

void Queue::touch(const Touch &bytes) {
  if (bytes.bytes > 0) list_.touches.push_back(bytes);
}

void Queue::dispatch(VkPipeline pipeline, Arguments arguments, int64_t groups) {
  for (int64_t first = 0; first < groups; first += device_.adapter.groups) {
    arguments.first_tile = static_cast<int32_t>(first);
    auto count = static_cast<uint64_t>(std::min(groups - first, device_.adapter.groups));
    list_.commands.push_back({.pipeline = pipeline,
                              .groups = count,
                              .arguments = arguments,
                              .touches_end = list_.touches.size()});
  }
}

double Queue::finish(bool timed) {
  double seconds = size() > 0 ? recordings_.run(list_, timed) : 0;
  for (const auto &[source, target, bytes] : downloads_) std::copy_n(source, bytes, target);
  discard();
  return seconds;
}

void Queue::discard() {
  list_.commands.clear();
  list_.touches.clear();
  downloads_.clear();
  retired_.clear();
  for (Staging *staging : {&uploads_, &results_}) staging->current = staging->used = 0;
}

} // namespace sartor::vulkan
