// Reads a Hugging Face folder: config.json, and one or more .safetensors files.
#include "import/decoder/families.h"

#include "support/io/archives/safetensors.h"
#include "support/io/file_kind.h"
#include "support/io/model_reads.h"
#include "support/message.h"

#include <set>

namespace sartor::decoder {
namespace {

namespace fs = std::filesystem;

constexpr const char *config_name = "config.json";
constexpr const char *index_name = "model.safetensors.index.json";
constexpr int max_json_depth = 64;

bool is_present(const fs::path &path) { return exists_beside(path, path.filename()); }

SharedBytes read_file(const fs::path &path) {
  SharedBytes bytes = map_sibling(path, path.filename());
  if (file_kind(bytes.view) == FileKind::lfs_pointer)
    fail("expected the file's contents, got ", describe_file(bytes.view));
  return bytes;
}

std::string advice_to_name_a_model(const fs::path &folder) {
  std::error_code error;
  std::set<fs::path> models;
  for (const fs::path &place : {folder, folder / "onnx"})
    for (const fs::directory_entry &entry : fs::directory_iterator(place, error))
      if (fs::path type = entry.path().extension();
          type == ".onnx" || type == ".gguf" || type == ".mlpackage" || type == ".mlmodelc")
        models.insert(entry.path());
  return models.empty() ? "" : message("; name a model in it, such as ", models.begin()->string());
}

std::set<std::string> weight_files(const fs::path &folder) {
  if (is_present(folder / "model.safetensors")) return {"model.safetensors"};
  if (!is_present(folder / index_name))
    fail("expected model.safetensors or ", index_name, " beside ", config_name, ", got neither",
         is_present(folder / "pytorch_model.bin") ||
                 is_present(folder / "pytorch_model.bin.index.json")
             ? "; transformers' save_pretrained converts pytorch_model.bin"
             : advice_to_name_a_model(folder));
  Options index = read_json_object(folder / index_name);
  return in_context(index_name, [&] {
    Options map = index.object("weight_map");
    if (map.values.empty()) index.refuse("weight_map", "an object that names each tensor's file");
    std::set<std::string> files;
    for (const auto &entry : map.values.items()) files.insert(map.text(entry.key()));
    return files;
  });
}

/// Buffers that old checkpoints hold, and the image encoder of a model that has one.
bool is_irrelevant(std::string_view name) {
  return name.ends_with(".inv_freq") || name.ends_with(".attn.bias") ||
         name.ends_with(".attn.masked_bias") || name.find("vision_tower.") != name.npos ||
         name.find("multi_modal_projector.") != name.npos;
}

std::map<std::string, StoredTensor> read_tensors(const fs::path &folder) {
  std::map<std::string, StoredTensor> tensors;
  for (const std::string &file : weight_files(folder))
    in_context(quote(file), [&] {
      // Download caches and users both link weights into a folder from elsewhere.
      bool is_plain_name = file.find('/') == file.npos && file.find('\0') == file.npos;
      SharedBytes bytes = is_plain_name ? map_sibling(folder / config_name, file)
                                        : map_inside_folder(folder / config_name, file);
      for (const auto &[name, array] : parse_safetensors(bytes))
        if (!is_irrelevant(name) && !tensors.try_emplace(name, array, array.shape()).second)
          fail("expected each tensor once, got ", quote(name), " twice");
    });
  return tensors;
}

/// A part's name within the transformer, or within a layer.
std::string_view module_name(Part part, const Structure &structure) {
  bool is_classic = structure.is_classic;
  switch (part) {
  case Part::embedding: return is_classic ? "wte" : "embed_tokens";
  case Part::positions: return "wpe";
  case Part::final_norm: return is_classic ? "ln_f" : "norm";
  case Part::head: return "lm_head";
  case Part::attention_norm: return is_classic ? "ln_1" : "input_layernorm";
  case Part::query: return "self_attn.q_proj";
  case Part::key: return "self_attn.k_proj";
  case Part::value: return "self_attn.v_proj";
  case Part::query_key_value: return is_classic ? "attn.c_attn" : "self_attn.qkv_proj";
  case Part::query_norm: return "self_attn.q_norm";
  case Part::key_norm: return "self_attn.k_norm";
  case Part::attention_output: return is_classic ? "attn.c_proj" : "self_attn.o_proj";
  case Part::attention_post_norm: return "post_attention_layernorm";
  case Part::mlp_norm:
    return is_classic                 ? "ln_2"
           : structure.has_post_norms ? "pre_feedforward_layernorm"
                                      : "post_attention_layernorm";
  case Part::gate: return "mlp.gate_proj";
  case Part::up: return is_classic ? "mlp.c_fc" : "mlp.up_proj";
  case Part::gate_up: return "mlp.gate_up_proj";
  case Part::down: return is_classic ? "mlp.c_proj" : "mlp.down_proj";
  case Part::mlp_post_norm: break;
  }
  return "post_feedforward_layernorm";
}

/// What precedes a module's name, such as "model.". That depends on the class that was saved.
std::optional<std::string> prefix_of(std::string_view module, const Model &model) {
  std::string ending = message(module, ".weight");
  for (const auto &[name, tensor] : model.tensors)
    if (name.ends_with(ending)) return name.substr(0, name.size() - ending.size());
  return std::nullopt;
}

std::function<std::string(Part, int64_t)> part_names(const Model &model) {
  Structure structure = model.structure;
  std::string_view layers = structure.is_classic ? "h." : "layers.";
  std::string first_norm = message(layers, "0.", module_name(Part::attention_norm, structure));
  std::string body = prefix_of(first_norm, model).value_or("");
  std::optional<std::string> head = prefix_of(module_name(Part::head, structure), model);
  // Of two tied weights, a file may keep either.
  bool keeps_only_head =
      model.is_tied && head && !prefix_of(module_name(Part::embedding, structure), model);
  return [=](Part part, int64_t layer) {
    if (part == Part::embedding && keeps_only_head) part = Part::head;
    std::string_view name = module_name(part, structure);
    if (part == Part::head) return message(head.value_or(""), name);
    return part < Part::attention_norm ? body + std::string(name)
                                       : message(body, layers, layer, ".", name);
  };
}

/// Also moves the options of a multimodal model's text part to the top of `config`.
const Family &family_in(Options &config, const fs::path &folder) {
  try {
    std::string type = config.text("model_type");
    if (type != "gemma3") return find_family(&Family::model_type, type, "model_type");
  } catch (const Error &error) {
    fail(error.what(), folder_advice(folder));
  }
  config.values.update(config.object("text_config").values);
  return find_family(&Family::model_type, "gemma3_text", "model_type");
}

} // namespace

Options read_json_object(const fs::path &path) {
  return in_context(path.filename().string(), [&] {
    auto limit_depth = [](int depth, Json::parse_event_t, const Json &) {
      if (depth > max_json_depth) fail("expected at most ", max_json_depth, " levels, got more");
      return true;
    };
    try {
      return Options(Json::parse(read_file(path).view, limit_depth));
    } catch (const Json::exception &error) {
      fail("expected JSON, got: ", error.what());
    }
  });
}

Ints end_tokens_in(const Options &options) {
  const Json &given = options.at("eos_token_id");
  Ints tokens;
  for (const Json &token : given) {
    if (!token.is_number_integer()) options.refuse("eos_token_id", "a token id or a list of them");
    tokens.push_back(token.get<int64_t>());
  }
  return tokens;
}

bool is_hugging_face_folder(const fs::path &path) { return is_present(path / config_name); }

bool has_safetensors(const fs::path &folder) {
  return is_present(folder / "model.safetensors") || is_present(folder / index_name);
}

std::string folder_advice(const fs::path &folder) {
  if (std::string advice = advice_to_name_a_model(folder); !advice.empty()) return advice;
  if (is_present(folder / "saved_model.pb"))
    return "; convert this TensorFlow SavedModel to ONNX with tf2onnx";
  if (is_hugging_face_folder(folder))
    return "; export this Hugging Face model with `optimum-cli export onnx`";
  return {};
}

TextFiles read_text_files(const fs::path &folder) {
  TextFiles files;
  for (const char *name : {"tokenizer.json", "tokenizer_config.json", "special_tokens_map.json",
                           "chat_template.jinja", "chat_template.json"})
    if (is_present(folder / name))
      files[name] = in_context(name, [&] {
        return std::string(without_byte_order_mark(read_file(folder / name).view));
      });
  return files;
}

Ints read_end_tokens(const fs::path &folder) {
  for (const char *name : {"generation_config.json", config_name})
    if (is_present(folder / name))
      if (Ints tokens = end_tokens_in(read_json_object(folder / name)); !tokens.empty())
        return tokens;
  return {};
}

Model read_hugging_face(const fs::path &folder) {
  Options config = read_json_object(folder / config_name);
  Model model = in_context(config_name, [&] {
    const Family &family = family_in(config, folder);
    return configure(family, options_in_config(family, config));
  });
  model.is_transposed = model.structure.is_classic;
  model.norms_lack_one = model.structure.has_post_norms;
  model.tensors = read_tensors(folder);
  model.name_of = part_names(model);
  model.end_tokens = read_end_tokens(folder);
  model.read_text_files = [folder] { return read_text_files(folder); };
  return model;
}

} // namespace sartor::decoder
