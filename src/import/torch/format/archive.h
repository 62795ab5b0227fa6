// Reads the .pt2 archives that torch.export.save writes. It unpickles nothing.
#pragma once

#include "import/torch/format/program.h"
#include "support/platform/memory.h"

namespace sartor::torch {

/// The bytes of a file that a weight spans.
struct Extent {
  bool overlaps(const Extent &other) const {
    return file == other.file && first < other.end && other.first < end;
  }

  std::string file;
  int64_t first, end;
};

struct Archive {
  ExportedProgram program;
  /// By `state_dict` name. Tied weights share one array. Contiguous ones point into the archive.
  std::map<std::string, std::shared_ptr<const Array>> weights;
  std::map<std::string, Extent> extents = {};
};

/// Empty for a file that is not a .pt2 archive.
std::optional<Archive> read_archive(const SharedBytes &bytes);

} // namespace sartor::torch
