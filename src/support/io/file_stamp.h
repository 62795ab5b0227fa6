// Tells from a file's status that its content is unchanged, which saves hashing it again. A stamp
// is the file's device, inode, size, and modification and change times.
#pragma once

#include "support/io/digest.h"
#include "support/platform/memory.h"

#include <map>
#include <sys/stat.h>

namespace sartor {

std::string stamp_of(const struct stat &status);

/// Whether every later write to the file will change its stamp from that of `status`. Call it
/// before hashing the content. It is false for a file that was written a moment ago, and on file
/// systems that do not promise it. It writes the file's dirty pages back.
bool secure_stamp(const std::filesystem::path &path, const struct stat &status);

/// Content hashes by stamps for which `secure_stamp` held.
using HashesByStamp = std::map<std::string, Hash128>;

struct FileDigest {
  Hash128 hash{};
  /// Empty unless it may be entered in a `HashesByStamp`.
  std::string stamp = {};
};

/// The hash of a whole file, as `map_file` or `InputFile::read_all` gave it. A mapped file whose
/// stamp is in `known` is not read.
FileDigest digest_of(const SharedBytes &file, const HashesByStamp &known);

} // namespace sartor
