#include "import/coreml/format/model.h"

#include "import/coreml/format/compiled.h"
#include "import/coreml/format/json.h"
#include "import/coreml/format/specification.h"
#include "import/coreml/format/weights.h"
#include "support/io/archives/zipped_files.h"
#include "support/io/file_kind.h"
#include "support/io/model_reads.h"
#include "support/message.h"

#include <set>

namespace sartor::coreml {
namespace {

namespace fs = std::filesystem;

constexpr const char *manifest_name = "Manifest.json", *text_name = "model.mil";
/// The files that other kinds of compiled model have in place of model.mil.
constexpr const char *network_name = "model.espresso.net", *stage_name = "model0/coremldata.bin";
constexpr std::array telling_names{manifest_name, text_name, network_name, stage_name};

struct Folder {
  std::function<bool(const std::string &)> has;
  Model::FileReader read;
};

/// The folder of `file`.
Folder on_disk(const fs::path &file) {
  return {[file](const std::string &name) { return exists_beside(file, name); },
          [file](const std::string &name) { return map_inside_folder(file, name); }};
}

Folder in_archive(const ZippedFiles &files, const std::string &prefix) {
  auto read = [files, prefix](const std::string &name) {
    fs::path path = fs::path(name).lexically_normal();
    if (path.is_absolute() || path.empty() || *path.begin() == "..")
      fail("expected a file inside the model's folder, got one outside");
    auto file = files.find(prefix + path.string());
    if (file == files.end()) fail("expected this file in the archive, got none");
    return file->second();
  };
  return {[files, prefix](const std::string &name) { return files.contains(prefix + name); }, read};
}

/// Runs `read` on a file, and prefixes any error with the file's name.
auto with_file(const Folder &folder, const std::string &name, const auto &read) {
  return in_context(quote(name), [&] {
    SharedBytes file = folder.read(name);
    if (FileKind kind = file_kind(file.view);
        kind == FileKind::lfs_pointer || kind == FileKind::empty)
      fail("expected a part of a Core ML model, got ", describe_file(file.view));
    return read(file);
  });
}

Model read_package(const Folder &folder) {
  fs::path root = "Data";
  root /= with_file(folder, manifest_name, [](const SharedBytes &file) {
    return read_json(file.view, [](const Json &manifest) -> std::string {
      std::string identifier = manifest.at("rootModelIdentifier");
      return manifest.at("itemInfoEntries").at(identifier).at("path");
    });
  });
  auto beside_root = [folder, base = root.parent_path()](const std::string &name) {
    return folder.read(base / name);
  };
  return {with_file(folder, root, read_specification), beside_root};
}

Model with_metadata(Program program, const Folder &folder) {
  if (folder.has("metadata.json"))
    with_file(folder, "metadata.json",
              [&](const SharedBytes &file) { read_metadata(file.view, program); });
  return {std::move(program), folder.read};
}

Model read_any(const Folder &folder) {
  if (folder.has(manifest_name)) return read_package(folder);
  if (folder.has(network_name)) refuse_kind("neural network");
  if (folder.has(stage_name)) refuse_kind("pipeline");
  return with_metadata(
      with_file(folder, text_name, [](const SharedBytes &file) { return read_text(file.view); }),
      folder);
}

std::optional<Model> read_archive(const SharedBytes &bytes) {
  ZippedFiles files = zipped_files(bytes);
  std::set<std::string> roots;
  for (const auto &[name, read] : files)
    for (std::string_view telling : telling_names)
      if (name == telling || name.ends_with(message("/", telling)))
        roots.insert(name.substr(0, name.size() - telling.size()));
  if (roots.empty()) return std::nullopt;
  // A pipeline's stages are nested inside its folder.
  for (const std::string &root : roots)
    if (!root.starts_with(*roots.begin()))
      fail("expected one model in the archive, got ", quote(*roots.begin()), " and ", quote(root));
  return read_any(in_archive(files, *roots.begin()));
}

} // namespace

Array Model::numbers_of(const Value &value) {
  constexpr std::string_view own_folder = "@model_path/";
  if (!value.blob) return value.numbers;
  const std::string &name = value.blob->first;
  return in_context(message("weights ", quote(name)), [&] {
    if (!name.starts_with(own_folder))
      fail("expected a file inside the model's folder, whose path starts with ", own_folder,
           ", got another");
    if (!weight_files_.contains(name))
      weight_files_.emplace(name, read_file_(name.substr(own_folder.size())));
    return read_blob(weight_files_.at(name), value.blob->second, value.type);
  });
}

void Model::open_weight_files(const Block &block) {
  auto open = [&](const Value &value) {
    if (value.blob && !weight_files_.contains(value.blob->first)) numbers_of(value);
  };
  for (const Operation &operation : block.operations) {
    for (const auto &[name, value] : operation.attributes) open(value);
    for (const auto &[name, arguments] : operation.inputs)
      for (const Argument &argument : arguments)
        if (const auto *value = std::get_if<Value>(&argument)) open(*value);
    for (const Block &inner : operation.blocks) open_weight_files(inner);
  }
}

std::optional<Model> read_folder(const fs::path &folder) {
  for (const char *name : telling_names)
    if (Folder files = on_disk(folder / fs::path(name).filename()); files.has(name))
      return read_any(files);
  return std::nullopt;
}

std::optional<Model> read_file(const SharedBytes &bytes, const fs::path &path) {
  FileKind kind = file_kind(bytes.view);
  if (kind == FileKind::zip) return read_archive(bytes);
  if (kind == FileKind::mil_text) return with_metadata(read_text(bytes.view), on_disk(path));
  if (kind != FileKind::unknown || !is_specification(bytes.view)) return std::nullopt;
  return Model(read_specification(bytes), on_disk(path).read);
}

} // namespace sartor::coreml
