// Divides one block of pages among owners with different lifetimes. Weights lie side by side, so
// that they fill huge pages, but a program that shares one of them must not keep the others.
#pragma once

#include "support/platform/memory.h"

namespace sartor {

/// Hands out slices of a block, which may overlap. Once the slicer is destroyed, releasing a slice
/// returns to the system the pages that no other slice covers. So from then on, the block must be
/// read only through slices.
class PageSlicer {
public:
  explicit PageSlicer(SharedBytes block);
  PageSlicer(const PageSlicer &) = delete;
  PageSlicer &operator=(const PageSlicer &) = delete;
  ~PageSlicer();

  /// The range is in bytes, and must lie within the block. The slice may outlive the slicer.
  SharedBytes slice(size_t offset, size_t size) const;

private:
  struct Block;
  class Slice;
  std::shared_ptr<Block> block_;
};

} // namespace sartor
