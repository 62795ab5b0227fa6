#include "runtime/device/cpu/tile_runner.h"

#include <utility>

namespace sartor {
namespace {

thread_local TileRunner *overriding_runner = nullptr;

} // namespace

TileRunnerOverride::TileRunnerOverride(TileRunner &runner)
    : outer_(std::exchange(overriding_runner, &runner)) {}

TileRunnerOverride::~TileRunnerOverride() { overriding_runner = outer_; }

TileRunner *TileRunnerOverride::current() { return overriding_runner; }

void TileShare::deal(std::span<TileShare> shares, int64_t tiles) {
  auto threads = static_cast<int>(shares.size());
  for (int thread = 0; thread < threads; ++thread) {
    TileRange own = own_tiles(tiles, thread, threads);
    shares[thread].next_.store(own.first, std::memory_order_relaxed);
    shares[thread].end_ = own.end;
  }
}

TileRange TileShare::take() {
  int64_t left = end_ - next_.load(std::memory_order_relaxed);
  if (left <= 0) return {};
  int64_t count = std::max<int64_t>(1, left / 4);
  int64_t first = next_.fetch_add(count, std::memory_order_relaxed);
  return {first, std::min(first + count, end_)};
}

TileRange TileCursor::take() {
  for (; drained_ < shares_.size(); ++drained_) {
    if (TileRange chunk = shares_[position_].take(); !chunk.empty()) return chunk;
    if (++position_ == shares_.size()) position_ = 0;
  }
  return {};
}

} // namespace sartor
