// What a .sartor file holds, and its translation to and from the file's index.
#pragma once

#include "runtime/exec/function.h"
#include "runtime/package/container.h"

namespace sartor {

struct Package {
  /// One function.
  struct Entry {
    std::string name;
    Signature signature;
    /// The variants' engines are not stored.
    std::vector<Variant> variants;
  };

  /// The CPU targets, best first. Each variant has an executable for each, in this order.
  std::vector<std::string> cpus;
  std::vector<Entry> functions;
  /// Their values when the package was saved.
  NamedArrays variables;
  /// As in `ProgramCode`.
  std::vector<std::string> fixed_state = {};
  std::string precision = "exact";
};

/// A package's bytes, ready to be written.
class PackageWriter {
public:
  explicit PackageWriter(Package package);
  PackageWriter(const PackageWriter &) = delete;
  PackageWriter &operator=(const PackageWriter &) = delete;

  uint64_t size() const { return size_; }
  void write(const ByteSink &sink) const { container_.write(sink); }
  void write(std::ostream &stream) const;

private:
  Package package_;
  ContainerWriter container_;
  uint64_t size_;
};

/// The result points into `file`, which must be aligned to a cache line. The checksum is verified
/// on the threads of `pool`. Afterwards, parts of `file` that the result no longer uses are freed.
/// Throws if the file is not a valid package.
Package read_package(const SharedBytes &file, ThreadPool &pool);

} // namespace sartor
