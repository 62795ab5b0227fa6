// Lazy access to the files of a zip archive in memory.
#pragma once

#include "support/platform/memory.h"

#include <functional>
#include <map>

namespace sartor {

/// A reader for each file of the archive, by name. The readers keep the archive alive and share one
/// libzip handle, so they are not thread-safe. An uncompressed file is not copied: the result
/// points into the archive's bytes.
using ZippedFiles = std::map<std::string, std::function<SharedBytes()>>;
ZippedFiles zipped_files(const SharedBytes &bytes);

} // namespace sartor
