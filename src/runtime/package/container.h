// The container format of a .sartor file: a header, sections, an index and a checksum. See
// docs/formats.md. A section is a range of bytes, and the index (index.fbs) says what each one
// holds.
#pragma once

#include "runtime/device/cpu/thread_pool.h"
#include "runtime/package/index_generated.h"
#include "support/platform/page_slicer.h"

#include <list>

namespace sartor {

/// Receives a file's bytes in order, a piece at a time.
using ByteSink = std::function<void(std::string_view)>;

/// Lays out a file without copying its sections, which must outlive the writer.
class ContainerWriter {
public:
  /// Returns the section's place in the file. Equal sections are stored once.
  stored::Section add(std::string_view bytes);
  /// Like `add`, for bytes that the writer keeps.
  stored::Section add_owned(std::string bytes) {
    return add(owned_.emplace_back(std::move(bytes)));
  }
  /// Completes the layout with the serialised index, and returns the file's size in bytes. Call it
  /// once, after every `add` and before `write`.
  uint64_t finish(std::string index);
  void write(const ByteSink &sink) const;

private:
  std::vector<std::pair<uint64_t, std::string_view>> sections_;
  uint64_t end_ = 0;
  std::string index_;
  std::list<std::string> owned_;
};

/// Reads a package's file into huge pages, on all of the pool's threads. It validates nothing, and
/// of any other kind of file reads only enough for `ContainerReader` to say what it is.
SharedBytes read_container(const std::filesystem::path &path, ThreadPool &pool);

class ContainerReader {
public:
  /// Throws if the file is not a package, or is truncated, corrupt or newer than this release.
  ContainerReader(SharedBytes file, ThreadPool &pool);

  /// Valid while the reader lives.
  const stored::Index &index() const { return *index_; }
  /// Throws if `place` is misaligned or outside the file. The result may outlive the reader, and
  /// then keeps only its own part of the file in memory.
  SharedBytes section(const stored::Section &place) const;

private:
  SharedBytes file_;
  PageSlicer slicer_;
  const stored::Index *index_;
};

} // namespace sartor
