// Identifies a model by the content of its files, so that `load` need not import one that the
// compile cache has seen, and `compile` can find its program without looking at the graph.
#pragma once

#include "compiler/cache/cache_folder.h"
#include "compiler/cache/model_record.h"
#include "support/io/mapped_file.h"

namespace sartor {

/// A model that is yet to be read.
struct ModelRequest {
  /// Empty for a model in memory.
  std::filesystem::path path;
  /// All that the import depends on apart from the content of files, such as its options.
  std::string settings;
  /// Gives the model's own file, or nothing for a folder. It is called once.
  std::function<SharedBytes()> read;
  /// Runs inside `with_mapped_files`, and reads other files through support/io/model_reads.h.
  std::function<Graph(const SharedBytes &)> import;
};

/// Returns a lazy graph if `folder` has a record of a model with the same files and settings, and
/// otherwise imports it. Writes nothing to `folder`.
Graph load_through_cache(const ModelRequest &request, const CacheFolder &folder);

/// A model's files as `load` found them.
class LoadedModel : public ModelSource {
public:
  /// Reads and hashes the model's own file.
  LoadedModel(const ModelRequest &request, const HashesByStamp &known);

  /// Null unless the graph is as `load_through_cache` returned it.
  static std::shared_ptr<const LoadedModel> of(const Graph &graph);

  /// A hash of the compiler, the settings and the content of all files.
  const std::string &id() const { return record_.id; }
  /// Whatever relies on `id` must run inside `with_mapped_files` of these.
  const MappedFiles &files() const { return files_; }
  Graph import() const override;
  /// Stores the records by which a later `load` recognises the model. `folder` must be safe.
  void remember(const CacheFolder &folder) const;

private:
  friend Graph load_through_cache(const ModelRequest &request, const CacheFolder &folder);

  /// Reads the other files that `record` lists, and returns whether this is its model.
  bool matches(const ModelRecord &record);
  /// The first import, which finds the model's other files.
  Graph import_and_identify();
  /// Runs `read`, which asks for the other files, and then sets `files_` and most of `record_`.
  void identify(const std::function<void()> &read);

  std::string settings_;
  /// The keys of the model's records. The first is empty for a model in memory.
  std::string path_key_, content_key_;
  std::function<Graph(const SharedBytes &)> import_;
  SharedBytes main_;
  FileDigest main_digest_;
  ModelReads reads_;
  MappedFiles files_;
  ModelRecord record_;
};

} // namespace sartor
