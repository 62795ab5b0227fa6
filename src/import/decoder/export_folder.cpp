#include "import/decoder/export_folder.h"

#include "import/decoder/families.h"
#include "support/io/file_kind.h"
#include "support/io/input_file.h"
#include "support/io/model_reads.h"
#include "support/message.h"

#include <set>

namespace sartor::decoder {
namespace {

namespace fs = std::filesystem;

constexpr const char *genai_config = "genai_config.json";

bool folder_has(const fs::path &folder, const std::string &name) {
  return exists_beside(folder / name, name);
}

fs::path genai_decoder(const fs::path &folder) {
  Options config = read_json_object(folder / genai_config);
  return in_context(genai_config, [&] {
    Options decoder = config.object("model").object("decoder");
    fs::path name = fs::path(decoder.text("filename")).lexically_normal();
    if (name.empty() || name.is_absolute() || *name.begin() == "..")
      decoder.refuse("filename", "a file in the model's folder");
    return folder / name;
  });
}

std::optional<fs::path> decoder_in_folder(const fs::path &folder) {
  if (folder_has(folder, genai_config)) return genai_decoder(folder);
  if (has_safetensors(folder)) return std::nullopt;
  std::set<std::string> others;
  for (const fs::path &place : {folder, folder / "onnx"}) {
    for (const char *name :
         {"model.onnx", "decoder_model_merged.onnx", "decoder_with_past_model.onnx"})
      if (folder_has(place, name)) return place / name;
    std::error_code absent;
    for (const fs::directory_entry &entry : fs::directory_iterator(place, absent))
      if (entry.path().extension() == ".onnx") others.insert(entry.path().string());
  }
  if (others.size() > 1)
    fail("expected a folder with a model.onnx or with one ONNX file, got several; name one of ",
         join(others));
  return others.empty() ? std::nullopt : std::optional<fs::path>(*others.begin());
}

int64_t configured_context(const Options &config) {
  for (const Options &options : {config, config.object("text_config")})
    for (const char *name :
         {"context_length", "max_position_embeddings", "n_positions", "max_seq_len"})
      if (options.has(name)) return options.size(name);
  return 0;
}

} // namespace

std::optional<fs::path> find_onnx_decoder(const fs::path &path) {
  std::error_code absent;
  if (fs::is_directory(path, absent)) return decoder_in_folder(path);
  // ONNX files have no signature.
  bool is_onnx = file_kind(InputFile(path).read_start(file_kind_bytes).view) == FileKind::unknown;
  return is_onnx ? std::optional(path) : std::nullopt;
}

Model read_export_configs(const fs::path &onnx_file) {
  fs::path own = fs::absolute(onnx_file).lexically_normal().parent_path();
  // On the hub, the ONNX files are in a subfolder, with or without copies of the other files.
  auto folder_with = [&](const char *name) {
    return own.filename() == "onnx" && !folder_has(own, name) ? own.parent_path() : own;
  };
  Model model;
  model.read_text_files = [folder = folder_with("tokenizer.json")] {
    return read_text_files(folder);
  };
  if (fs::path folder = folder_with(genai_config); folder_has(folder, genai_config)) {
    Options config = read_json_object(folder / genai_config);
    in_context(genai_config, [&] {
      model.context = configured_context(config.object("model"));
      model.end_tokens = end_tokens_in(config.object("model"));
    });
    return model;
  }
  fs::path folder = folder_with("config.json");
  model.end_tokens = read_end_tokens(folder);
  if (is_hugging_face_folder(folder)) {
    Options config = read_json_object(folder / "config.json");
    model.context = in_context("config.json", [&] { return configured_context(config); });
  }
  return model;
}

} // namespace sartor::decoder
