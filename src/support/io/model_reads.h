// How importers reach the files beside a model. They must use nothing else, since the compile cache
// takes the answers for all that an import depends on beyond the model's own file.
#pragma once

#include "support/io/file_stamp.h"

namespace sartor {

/// Like `map_file`, for `location` in the folder of `model`. Throws if it lies outside that folder,
/// though it may be a link into the folder that `model` itself links to. Also throws if `model` is
/// empty, as for a model in memory.
SharedBytes map_inside_folder(const std::filesystem::path &model, const std::string &location);
/// Like `map_inside_folder`, for a plain file name, which may be a link to anywhere.
SharedBytes map_sibling(const std::filesystem::path &model, const std::string &name);
/// Whether the folder of `model` has `location`. False if `model` is empty.
bool exists_beside(const std::filesystem::path &model, const std::string &location);

/// The calls of those functions that one import makes, and their answers. A repeated query gets its
/// first answer, so the import can be repeated after the files are gone.
class ModelReads {
public:
  /// It holds no path of the model, and so applies to a copy of the model too.
  struct Query {
    enum class Kind : uint8_t { inside_folder, sibling, exists };
    Kind kind;
    /// For a model that is a folder: the name of the file in it that was passed as `model`.
    std::string anchor;
    std::string location;

    auto operator<=>(const Query &) const = default;
  };
  struct Answer {
    bool exists = true;
    SharedBytes bytes = {};
    FileDigest digest = {};
  };

  /// While it lives, the functions above go through `reads` on this thread.
  class Scope {
  public:
    explicit Scope(ModelReads &reads);
    Scope(const Scope &) = delete;
    Scope &operator=(const Scope &) = delete;
    ~Scope();

  private:
    ModelReads *outer_;
  };

  /// `model` is the path that `load` was given.
  ModelReads(std::filesystem::path model, HashesByStamp known)
      : model_(std::move(model)), known_(std::move(known)) {}

  const std::filesystem::path &model() const { return model_; }
  /// Throws if a file cannot be read.
  const Answer &ask(const Query &query);
  const std::map<Query, Answer> &answers() const { return answers_; }
  /// False once a query has thrown.
  bool is_complete() const { return is_complete_; }

private:
  std::filesystem::path model_;
  HashesByStamp known_;
  std::map<Query, Answer> answers_;
  bool is_complete_ = true;
};

} // namespace sartor
