// Packs a plan's weights while its kernels compile, since packing is bound by memory and compiling
// is not. A quantised model's last weights wait for the compiler to finish, and then take the place
// of its heap and its code. So its peak memory is about the larger of the two, and not their sum.
#pragma once

#include "backend/common/plan/constant_packer.h"

#include <future>

namespace sartor::codegen {

class BackgroundPacking {
public:
  /// Starts packing. `packer` must outlive this object, and get no more constants.
  explicit BackgroundPacking(const ConstantPacker &packer);
  BackgroundPacking(const BackgroundPacking &) = delete;
  BackgroundPacking &operator=(const BackgroundPacking &) = delete;
  ~BackgroundPacking();

  /// Call it once, when the back ends have freed their memory. Rethrows an error from packing.
  PackedConstants finish();

private:
  void resume();

  bool holds_back_;
  std::atomic<bool> has_room_ = false;
  /// Last, since destroying a future waits for its thread, which uses the other members.
  std::future<PackedConstants> result_;
};

} // namespace sartor::codegen
