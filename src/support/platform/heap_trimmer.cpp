#include "support/platform/heap_trimmer.h"

#include <malloc.h>

namespace sartor {

HeapTrimmer::~HeapTrimmer() {
#ifdef __GLIBC__
  if (std::chrono::steady_clock::now() - start_ >= min_lifetime) malloc_trim(0);
#endif
}

} // namespace sartor
