// A model has two records. The one under its path has the stamps that save hashing its files. The
// one under its own file's hash serves copies. Either is only a guess, until the files that it
// lists give its `id`.
#include "compiler/cache/loaded_model.h"

#include "compiler/cache/cache_key.h"
#include "graph/builder.h"
#include "support/phase_timer.h"

namespace sartor {
namespace {

std::string path_key_of(const ModelRequest &request) {
  if (request.path.empty()) return "";
  std::error_code ignored;
  return KeyHasher("path")
      .add(request.settings, std::filesystem::absolute(request.path, ignored).string())
      .key();
}

} // namespace

LoadedModel::LoadedModel(const ModelRequest &request, const HashesByStamp &known)
    : settings_(request.settings), path_key_(path_key_of(request)), import_(request.import),
      reads_(request.path, known) {
  files_ = with_mapped_files({}, [&] {
    main_ = request.read();
    main_digest_ = digest_of(main_, known);
    return MappedFileScope::current()->files();
  });
  // A folder has no file of its own, but a copy mostly keeps the name or at least the layout.
  std::filesystem::path name = (request.path / "").parent_path().filename();
  content_key_ = KeyHasher("content")
                     .add(settings_, main_digest_.hash, main_.view.empty() ? name.string() : "")
                     .key();
}

std::shared_ptr<const LoadedModel> LoadedModel::of(const Graph &graph) {
  return std::dynamic_pointer_cast<const LoadedModel>(model_source_of(graph));
}

void LoadedModel::identify(const std::function<void()> &read) {
  files_ = with_mapped_files({}, [&] {
    for (const auto &file : files_) MappedFileScope::current()->add(file);
    read();
    return MappedFileScope::current()->files();
  });
  KeyHasher hasher("model");
  hasher.add(settings_, main_digest_.hash);
  record_.hashes[main_digest_.stamp] = main_digest_.hash;
  for (const auto &[query, answer] : reads_.answers()) {
    hasher.add(static_cast<int>(query.kind), query.anchor, query.location, answer.exists,
               answer.digest.hash);
    record_.queries.push_back(query);
    record_.hashes[answer.digest.stamp] = answer.digest.hash;
  }
  record_.hashes.erase("");
  record_.id = hasher.key();
}

bool LoadedModel::matches(const ModelRecord &record) {
  try {
    identify([&] {
      for (const ModelReads::Query &query : record.queries) reads_.ask(query);
    });
  } catch (const Error &) {
    return false; // The import reports it, if this model needs that file at all.
  }
  if (record_.id != record.id) return false;
  record_.ports = record.ports;
  record_.is_deferred = record.is_deferred;
  if (record.is_deferred) copy_into_memory(files_);
  return true;
}

Graph LoadedModel::import_and_identify() {
  std::optional<Graph> graph;
  identify([&] {
    ModelReads::Scope scope(reads_);
    graph = import_(main_);
  });
  record_.ports = ports_by_function(graph.value());
  record_.is_deferred = bool(expansion_of(graph.value()));
  return graph.value();
}

Graph LoadedModel::import() const {
  return with_mapped_files(files_, [&] {
    ModelReads reads = reads_;
    ModelReads::Scope scope(reads);
    return import_(main_);
  });
}

void LoadedModel::remember(const CacheFolder &folder) const {
  PhaseTimer timer("cache-write");
  if (!path_key_.empty()) write_model_record(folder, path_key_, record_);
  // Without stamps it is the same for all copies, which then do not keep replacing it.
  ModelRecord of_content = record_;
  of_content.hashes.clear();
  write_model_record(folder, content_key_, of_content);
}

Graph load_through_cache(const ModelRequest &request, const CacheFolder &folder) {
  auto record_at = [&, is_safe = folder.is_safe()](const std::string &key) {
    return is_safe && !key.empty() ? read_model_record(folder, key) : std::nullopt;
  };
  std::optional<ModelRecord> by_path = record_at(path_key_of(request));
  const LoadedModel start(request, by_path ? by_path->hashes : HashesByStamp());
  // A wrong guess keeps its files mapped, so that the next attempt does not hash them again.
  std::vector<std::shared_ptr<LoadedModel>> attempts;
  auto attempt = [&] { return attempts.emplace_back(std::make_shared<LoadedModel>(start)); };
  auto lazily = [&](const std::optional<ModelRecord> &record) -> std::optional<Graph> {
    if (!record || !attempt()->matches(*record)) return std::nullopt;
    return lazy_graph(attempts.back(), record->ports);
  };
  if (std::optional<Graph> graph = lazily(by_path)) return *graph;
  if (std::optional<Graph> graph = lazily(record_at(start.content_key_))) return *graph;
  std::shared_ptr<LoadedModel> model = attempt();
  Graph graph = model->import_and_identify();
  // A file that could not be read now may be read later, and is then no part of the identity.
  if (model->reads_.is_complete()) set_model_source(graph, model);
  return graph;
}

} // namespace sartor
