#include "support/platform/heap_trimmer.h"

#include <malloc.h>

namespace sartor {

void trim_heap() {
#ifdef __GLIBC__
  malloc_trim(0);
#endif
}

HeapTrimmer::~HeapTrimmer() {
  if (std::chrono::steady_clock::now() - start_ >= min_lifetime) trim_heap();
}

} // namespace sartor
