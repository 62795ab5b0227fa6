#include "support/io/model_reads.h"

#include "support/io/mapped_file.h"

#include <utility>

namespace sartor {
namespace {

namespace fs = std::filesystem;
using QueryKind = ModelReads::Query::Kind;

thread_local ModelReads *current_reads = nullptr;

bool is_within(const fs::path &path, const fs::path &folder) {
  return std::ranges::mismatch(folder, path).in1 == folder.end();
}

fs::path file_beside(const fs::path &model, const std::string &location) {
  if (model.empty()) fail("expected the model as a path, to find this file beside it, got bytes");
  std::error_code error;
  fs::path folder = fs::canonical(fs::absolute(model).parent_path(), error);
  // In a download cache, both files are links into one folder of blobs.
  fs::path linked_folder = fs::canonical(model, error).parent_path();
  if (error) linked_folder = folder;
  fs::path file = fs::weakly_canonical(folder / location, error);
  if (error) fail("expected a readable file, got: ", error.message());
  if (location.find('\0') != std::string::npos ||
      !is_within((folder / location).lexically_normal(), folder) ||
      (!is_within(file, folder) && !is_within(file, linked_folder)))
    fail("expected a file inside the model's folder, got one outside");
  return file;
}

ModelReads::Answer ask_file_system(QueryKind kind, const fs::path &model,
                                   const std::string &location) {
  if (kind == QueryKind::inside_folder) return {.bytes = map_file(file_beside(model, location))};
  if (kind == QueryKind::sibling) return {.bytes = map_file(model.parent_path() / location)};
  std::error_code absent;
  return {.exists = !model.empty() && fs::exists(model.parent_path() / location, absent)};
}

ModelReads::Answer answer_query(QueryKind kind, const fs::path &model,
                                const std::string &location) {
  if (!current_reads) return ask_file_system(kind, model, location);
  std::string anchor = model == current_reads->model() ? "" : model.filename();
  return current_reads->ask({kind, anchor, location});
}

} // namespace

SharedBytes map_inside_folder(const fs::path &model, const std::string &location) {
  return answer_query(QueryKind::inside_folder, model, location).bytes;
}

SharedBytes map_sibling(const fs::path &model, const std::string &name) {
  return answer_query(QueryKind::sibling, model, name).bytes;
}

bool exists_beside(const fs::path &model, const std::string &location) {
  return answer_query(QueryKind::exists, model, location).exists;
}

ModelReads::Scope::Scope(ModelReads &reads) : outer_(std::exchange(current_reads, &reads)) {}
ModelReads::Scope::~Scope() { current_reads = outer_; }

const ModelReads::Answer &ModelReads::ask(const Query &query) {
  if (auto known = answers_.find(query); known != answers_.end()) return known->second;
  bool was_complete = std::exchange(is_complete_, false);
  Answer answer = ask_file_system(query.kind, query.anchor.empty() ? model_ : model_ / query.anchor,
                                  query.location);
  answer.digest = digest_of(answer.bytes, known_);
  is_complete_ = was_complete;
  return answers_[query] = std::move(answer);
}

} // namespace sartor
