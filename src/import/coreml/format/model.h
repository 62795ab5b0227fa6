// Finds the parts of a model: in a folder, in a zip archive, or beside one file.
#pragma once

#include "import/coreml/format/program.h"
#include "support/platform/memory.h"

#include <functional>

namespace sartor::coreml {

class Model {
public:
  /// Reads a file, by its path from the folder of the model's own.
  using FileReader = std::function<SharedBytes(const std::string &)>;

  Model(Program program, FileReader read_file)
      : program(std::move(program)), read_file_(std::move(read_file)) {}

  /// Those of a value that is no text.
  Array numbers_of(const Value &value);
  /// Opens now the files that a later `numbers_of` may need, by when they may have changed.
  void open_weight_files(const Block &block);

  Program program;

private:
  FileReader read_file_;
  std::map<std::string, SharedBytes> weight_files_;
};

/// A .mlpackage or a .mlmodelc.
Model read_folder(const std::filesystem::path &folder);
/// A .mlmodel, a model.mil or a zipped folder; empty for any other file. `path` says where weight
/// files lie, and is empty for a model in memory.
std::optional<Model> read_file(const SharedBytes &bytes, const std::filesystem::path &path);

} // namespace sartor::coreml
