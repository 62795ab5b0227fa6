// Opens a Core ML model and its weight files: from a folder, a zip archive or a single file.
#pragma once

#include "import/coreml/format/program.h"
#include "support/platform/memory.h"

#include <functional>

namespace sartor::coreml {

class Model {
public:
  /// Reads a file, given its path relative to the folder that holds the model file.
  using FileReader = std::function<SharedBytes(const std::string &)>;

  Model(Program program, FileReader read_file)
      : program(std::move(program)), read_file_(std::move(read_file)) {}

  /// The elements of a numeric value, from its weight file if it has one.
  Array numbers_of(const Value &value);
  /// Opens the weight files that `block` refers to now, because they may have changed by the time
  /// of a later `numbers_of`.
  void open_weight_files(const Block &block);

  Program program;

private:
  FileReader read_file_;
  std::map<std::string, SharedBytes> weight_files_;
};

/// A .mlpackage or a .mlmodelc. Empty for any other folder.
std::optional<Model> read_folder(const std::filesystem::path &folder);
/// Reads a .mlmodel, a model.mil or a zipped folder; empty for any other file. `path` locates the
/// weight files, and is empty for a model in memory. Throws for a Core ML model that is damaged or
/// is not an ML Program.
std::optional<Model> read_file(const SharedBytes &bytes, const std::filesystem::path &path);

} // namespace sartor::coreml
