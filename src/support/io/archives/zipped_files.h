#pragma once

#include "support/platform/memory.h"

#include <functional>
#include <map>

namespace sartor {

/// What reads each file of a zip archive, by its name. A file that is not compressed stays where
/// it is in `bytes`.
using ZippedFiles = std::map<std::string, std::function<SharedBytes()>>;
ZippedFiles zipped_files(const SharedBytes &bytes);

} // namespace sartor
