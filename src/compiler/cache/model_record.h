// What the compile cache stores of a model that was imported without an error.
#pragma once

#include "compiler/cache/cache_folder.h"
#include "graph/ir/model_source.h"
#include "support/io/model_reads.h"

#include <optional>

namespace sartor {

struct ModelRecord {
  /// See `LoadedModel::id`.
  std::string id;
  /// What the import asked about the files beside the model.
  std::vector<ModelReads::Query> queries;
  HashesByStamp hashes;
  /// Their details are not stored.
  PortsByFunction ports;
  /// Whether the model is a `deferred` op, whose files `load` copies into memory.
  bool is_deferred = false;
};

/// Empty for a missing or damaged record.
std::optional<ModelRecord> read_model_record(const CacheFolder &folder, const std::string &key);
/// Only marks the entry as used if it holds this record already.
void write_model_record(const CacheFolder &folder, const std::string &key,
                        const ModelRecord &record);

} // namespace sartor
