// Reads a decoder from a GGUF file, by translating its metadata into the options of families.h.
#include "import/decoder/gguf_file.h"

#include "support/dtype/element.h"
#include "support/message.h"

namespace sartor::decoder {
namespace {

using Renames = std::initializer_list<std::pair<const char *, const char *>>;

/// The keys under the architecture's name, without that prefix. Reading a key removes it.
class ArchitectureKeys : public Options {
public:
  ArchitectureKeys(const Options &metadata, const std::string &architecture)
      : Options(Json::object()), prefix_(architecture + ".") {
    for (const auto &[key, value] : metadata.values.items())
      if (key.starts_with(prefix_)) values[key.substr(prefix_.size())] = value;
  }

  Json take(const std::string &key) {
    Json value = at(key);
    values.erase(key);
    return value;
  }
  void move_into(Json &target, Renames renames) {
    for (const auto &[key, name] : renames)
      if (has(key)) target[name] = take(key);
  }
  /// A key that is left would change the model in an unknown way, unless it is 0 or false.
  void expect_all_read() const {
    for (const auto &[key, value] : values.items())
      if (value != 0 && value != false)
        fail("expected only options that Sartor knows, got ", quote(prefix_ + key));
  }

private:
  std::string prefix_;
};

/// Removes a tensor of floats from the file. Null if there is none.
Json take_floats(GgufFile &file, const std::string &name) {
  auto entry = file.tensors.extract(name);
  if (!entry) return {};
  const StoredTensor &tensor = entry.mapped();
  if (!tensor.format.empty())
    fail("tensor ", quote(name), ": expected floats, got ", tensor.format);
  Json values = Json::array();
  for (int64_t i = 0; i < tensor.data.size(); ++i)
    values.push_back(get_element<double>(tensor.data, i));
  return values;
}

void translate_rope(GgufFile &file, ArchitectureKeys &keys, int64_t head_size, Json &config) {
  Json rope = Json::object();
  keys.move_into(config,
                 {{"rope.freq_base", "rope_theta"},
                  {"rope.freq_base_swa", "rope_local_base_freq"},
                  {"rope.scaling.original_context_length", "original_max_position_embeddings"}});
  keys.move_into(rope, {{"rope.scaling.type", "rope_type"},
                        {"rope.scale_linear", "factor"},
                        {"rope.scaling.factor", "factor"},
                        {"rope.scaling.finetuned", "finetuned"},
                        {"rope.scaling.yarn_attn_factor", "attention_factor"},
                        {"rope.scaling.yarn_beta_fast", "beta_fast"},
                        {"rope.scaling.yarn_beta_slow", "beta_slow"}});
  if (rope.value("factor", Json()) == 0 || rope.value("rope_type", Json()) == "none") rope.clear();
  if (rope.contains("factor")) rope.emplace("rope_type", "linear");
  if (keys.has("rope.dimension_count"))
    // Half an element more keeps the product from rounding down.
    config["partial_rotary_factor"] =
        (static_cast<double>(keys.size("rope.dimension_count")) + 0.5) /
        static_cast<double>(head_size);
  keys.take("rope.dimension_count");
  if (Json factors = take_floats(file, "rope_factors_long.weight"); !factors.is_null()) {
    rope["rope_type"] = "longrope";
    rope["long_factor"] = factors;
    rope["short_factor"] = take_floats(file, "rope_factors_short.weight");
    keys.move_into(rope, {{"rope.scaling.attn_factor", "attention_factor"}});
  }
  if (keys.at("rope.scaling.attn_factor") == 1) keys.take("rope.scaling.attn_factor");
  config["rope_scaling"] = rope;
}

void translate_windows(ArchitectureKeys &keys, const Family &family, Json &config) {
  // Only Gemma 2 has a window when the file names none.
  Json window = keys.take("attention.sliding_window");
  if (!window.is_null() || family.model_type != "gemma2")
    config["sliding_window"] = window == 0 ? Json() : window;
  Json pattern = keys.take("attention.sliding_window_pattern");
  if (pattern.is_array())
    for (const Json &entry : pattern)
      config["layer_types"].push_back(entry == true || entry == 1 ? "sliding_attention"
                                                                  : "full_attention");
  else if (!pattern.is_null())
    config["sliding_window_pattern"] = pattern;
}

void translate_scores(ArchitectureKeys &keys, const Family &family, Json &config) {
  for (const char *key : {"attn_logit_softcapping", "final_logit_softcapping"})
    if (Json cap = keys.take(key); !cap.is_null()) config[key] = cap == 0 ? Json() : cap;
  // GGUF has no key for Gemma's scale. llama.cpp defines it by the depth of the 27B models.
  int64_t layers = keys.size("block_count");
  if ((family.architecture == "gemma2" && layers == 46) ||
      (family.architecture == "gemma3" && layers == 62))
    config["query_pre_attn_scalar"] =
        keys.size("embedding_length") / keys.size("attention.head_count");
  else
    config["query_pre_attn_scalar"] = nullptr;
}

Json translate_options(GgufFile &file, const Family &family) {
  ArchitectureKeys keys(file.metadata, std::string(family.architecture));
  int64_t width = keys.size("embedding_length"), heads = keys.size("attention.head_count");
  int64_t head_size =
      keys.has("attention.key_length") ? keys.size("attention.key_length") : width / heads;
  auto embedding = file.tensors.find("token_embd.weight");
  if (embedding == file.tensors.end()) fail(R"(expected a tensor "token_embd.weight", got none)");
  Json config{{"vocab_size", embedding->second.shape[0]},
              {"head_dim", head_size},
              {"num_key_value_heads", heads},
              {"tie_word_embeddings", true}};
  // These have no defaults in GGUF, so reading them refuses a file that lacks one.
  keys.size("context_length");
  keys.size("feed_forward_length");
  keys.real(family.structure.is_classic ? "attention.layer_norm_epsilon"
                                        : "attention.layer_norm_rms_epsilon");
  translate_scores(keys, family, config);
  keys.move_into(config, {{"embedding_length", "hidden_size"},
                          {"feed_forward_length", "intermediate_size"},
                          {"block_count", "num_hidden_layers"},
                          {"context_length", "max_position_embeddings"},
                          {"attention.head_count", "num_attention_heads"},
                          {"attention.head_count_kv", "num_key_value_heads"},
                          {"attention.layer_norm_epsilon", "rms_norm_eps"},
                          {"attention.layer_norm_rms_epsilon", "rms_norm_eps"}});
  translate_windows(keys, family, config);
  translate_rope(file, keys, head_size, config);
  if (!keys.flag("attention.causal", true)) keys.refuse("attention.causal", "true");
  // The tensors' shapes say the same as these.
  for (const char *key : {"attention.causal", "attention.key_length", "attention.value_length",
                          "vocab_size", "tensor_data_layout"})
    keys.take(key);
  keys.expect_all_read();
  return config;
}

std::string gguf_name(Part part, int64_t layer) {
  constexpr std::string_view names[] = {"token_embd",
                                        "position_embd",
                                        "output_norm",
                                        "output",
                                        "attn_norm",
                                        "attn_q",
                                        "attn_k",
                                        "attn_v",
                                        "attn_qkv",
                                        "attn_q_norm",
                                        "attn_k_norm",
                                        "attn_output",
                                        "post_attention_norm",
                                        "ffn_norm",
                                        "ffn_gate",
                                        "ffn_up",
                                        "ffn_up",
                                        "ffn_down",
                                        "post_ffw_norm"};
  static_assert(std::size(names) == static_cast<size_t>(Part::mlp_post_norm) + 1);
  std::string name(names[static_cast<size_t>(part)]);
  return part < Part::attention_norm ? name : message("blk.", layer, ".", name);
}

/// Files name one end token or few, so the control tokens that end a turn are found by their text.
Ints gguf_end_tokens(const Options &metadata) {
  constexpr int control_token = 3;
  constexpr std::string_view endings[] = {"<|endoftext|>", "<|end_of_text|>", "<|im_end|>",
                                          "<|end|>",       "<|eot_id|>",      "<|eom_id|>",
                                          "<end_of_turn>"};
  Ints ids;
  for (const char *kind : {"eos", "eot", "eom"})
    if (std::string key = message("tokenizer.ggml.", kind, "_token_id"); metadata.has(key))
      ids.push_back(metadata.size(key, 0));
  const Json &tokens = metadata.at("tokenizer.ggml.tokens");
  const Json &types = metadata.at("tokenizer.ggml.token_type");
  if (!tokens.is_array() || !types.is_array() || tokens.size() != types.size()) return ids;
  for (int64_t id = 0; id < std::ssize(tokens); ++id)
    if (types[id] == control_token && tokens[id].is_string() &&
        contains(std::span(endings), tokens[id].get<std::string>()) && !contains(ids, id))
      ids.push_back(id);
  return ids;
}

} // namespace

Model read_gguf(const SharedBytes &bytes, const std::filesystem::path &path) {
  GgufFile file = read_gguf_parts(bytes, path);
  const Family &family = find_family(
      &Family::architecture, file.metadata.text("general.architecture"), "general.architecture");
  Model model = configure(family, translate_options(file, family));
  // Llama 3's scaling is stored as a divisor for each frequency.
  Options divisors({{"rope_freqs.weight", take_floats(file, "rope_freqs.weight")}});
  if (divisors.has("rope_freqs.weight"))
    for (Rope &rope : model.ropes) divide_frequencies(rope, divisors, "rope_freqs.weight");
  model.pairs_neighbours = family.is_reordered_in_gguf;
  model.tensors = std::move(file.tensors);
  model.name_of = gguf_name;
  model.end_tokens = gguf_end_tokens(file.metadata);
  Json tokenizer = Json::object();
  for (auto &[key, value] : file.metadata.values.items())
    if (key.starts_with("tokenizer.") || key == "general.architecture")
      tokenizer[key] = std::move(value);
  model.read_text_files = [tokenizer = std::make_shared<Json>(std::move(tokenizer))] {
    if (!tokenizer->contains("tokenizer.ggml.tokens")) return TextFiles();
    return TextFiles{
        {"gguf_tokenizer.json", tokenizer->dump(-1, ' ', false, Json::error_handler_t::replace)}};
  };
  return model;
}

} // namespace sartor::decoder
