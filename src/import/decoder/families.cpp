#include "import/decoder/families.h"

#include "support/message.h"

#include <cmath>

namespace sartor::decoder {
namespace {

constexpr int64_t max_layers = 4096, max_head_size = 65536;

constexpr std::string_view llama_options = R"({
  "vocab_size": 32000, "hidden_size": 4096, "intermediate_size": 11008, "num_hidden_layers": 32,
  "num_attention_heads": 32, "num_key_value_heads": null, "head_dim": null, "hidden_act": "silu",
  "max_position_embeddings": 2048, "rms_norm_eps": 1e-6, "tie_word_embeddings": false,
  "rope_parameters": null, "rope_scaling": null, "rope_theta": 1e4,
  "original_max_position_embeddings": null})";

// clang-format off
constexpr Family families[] = {
    {"llama", "llama", {}, "{}", true},
    {"smollm3", "smollm3", {}, R"({
       "vocab_size": 128256, "hidden_size": 2048, "num_hidden_layers": 36, "num_attention_heads": 16,
       "num_key_value_heads": 4, "max_position_embeddings": 32768, "tie_word_embeddings": true,
       "rope_theta": 2e6, "no_rope_layers": null, "no_rope_layer_interval": 4,
       "use_sliding_window": false, "sliding_window": null, "layer_types": null})", true},
    {"mistral", "", {}, R"({
       "intermediate_size": 14336, "num_key_value_heads": 8, "max_position_embeddings": 131072,
       "sliding_window": 4096, "layer_types": null})"},
    {"ministral", "", {}, R"({
       "intermediate_size": 14336, "num_key_value_heads": 8, "max_position_embeddings": 131072,
       "sliding_window": 4096, "layer_types": null})"},
    {"qwen2", "qwen2", {}, R"({
       "vocab_size": 151936, "intermediate_size": 22016, "num_key_value_heads": 32,
       "max_position_embeddings": 32768, "use_sliding_window": false, "sliding_window": 4096,
       "max_window_layers": 28, "layer_types": null})"},
    {"qwen3", "qwen3", {.norms_heads = true}, R"({
       "vocab_size": 151936, "intermediate_size": 22016, "num_key_value_heads": 32, "head_dim": 128,
       "max_position_embeddings": 32768, "use_sliding_window": false, "sliding_window": 4096,
       "max_window_layers": 28, "layer_types": null})"},
    {"gemma2", "gemma2", {.has_post_norms = true}, R"({
       "vocab_size": 256000, "hidden_size": 2304, "intermediate_size": 9216, "num_hidden_layers": 26,
       "num_attention_heads": 8, "num_key_value_heads": 4, "head_dim": 256,
       "hidden_activation": "gelu_pytorch_tanh", "max_position_embeddings": 8192,
       "tie_word_embeddings": true, "query_pre_attn_scalar": 256, "sliding_window": 4096,
       "sliding_window_pattern": 2, "layer_types": null, "final_logit_softcapping": 30,
       "attn_logit_softcapping": 50})"},
    {"gemma3_text", "gemma3", {.norms_heads = true, .has_post_norms = true}, R"({
       "vocab_size": 262208, "hidden_size": 2304, "intermediate_size": 9216, "num_hidden_layers": 26,
       "num_attention_heads": 8, "num_key_value_heads": 4, "head_dim": 256,
       "hidden_activation": "gelu_pytorch_tanh", "max_position_embeddings": 131072,
       "tie_word_embeddings": true, "query_pre_attn_scalar": 256, "sliding_window": 4096,
       "sliding_window_pattern": 6, "layer_types": null, "final_logit_softcapping": null,
       "rope_theta": 1e6, "rope_local_base_freq": 1e4})"},
    {"phi3", "phi3", {.is_fused = true}, R"({
       "vocab_size": 32064, "hidden_size": 3072, "intermediate_size": 8192, "rms_norm_eps": 1e-5,
       "max_position_embeddings": 4096, "original_max_position_embeddings": 4096,
       "partial_rotary_factor": 1, "sliding_window": null})"},
    {"gpt2", "gpt2", {.is_classic = true, .is_fused = true}, R"({
       "vocab_size": 50257, "hidden_size": 768, "intermediate_size": null, "num_hidden_layers": 12,
       "num_attention_heads": 12, "hidden_act": "gelu_new", "max_position_embeddings": 1024,
       "rms_norm_eps": 1e-5, "tie_word_embeddings": true, "scale_attn_weights": true,
       "scale_attn_by_inverse_layer_idx": false})"},
};
// clang-format on

constexpr std::pair<const char *, const char *> classic_names[] = {
    {"n_embd", "hidden_size"},
    {"n_inner", "intermediate_size"},
    {"n_layer", "num_hidden_layers"},
    {"n_head", "num_attention_heads"},
    {"n_positions", "max_position_embeddings"},
    {"activation_function", "hidden_act"},
    {"layer_norm_epsilon", "rms_norm_eps"}};

Json default_options(const Family &family) {
  Json values = Json::parse(llama_options);
  values.update(Json::parse(family.options));
  return values;
}

/// Joins the forms in which configs have given RoPE's parameters.
Options rope_parameters(const Options &options, bool is_windowed) {
  bool is_local = is_windowed && options.has("rope_local_base_freq");
  Options parameters = options.object("rope_parameters");
  if (parameters.values.contains("full_attention") ||
      parameters.values.contains("sliding_attention"))
    parameters = parameters.object(is_windowed ? "sliding_attention" : "full_attention");
  if (Options scaling = options.object("rope_scaling"); !is_local) {
    if (scaling.has("type")) parameters.values.erase("rope_type");
    parameters.values.update(scaling.values);
  }
  if (!parameters.has("rope_theta"))
    parameters.values["rope_theta"] =
        options.real(is_local ? "rope_local_base_freq" : "rope_theta");
  // A family without this option turns whole heads, whatever its config says.
  if (!parameters.has("partial_rotary_factor") || !options.values.contains("partial_rotary_factor"))
    parameters.values["partial_rotary_factor"] = options.real("partial_rotary_factor", 1);
  if (options.has("original_max_position_embeddings"))
    parameters.values["original_max_position_embeddings"] =
        options.size("original_max_position_embeddings");
  return parameters;
}

bool has_rope(const Options &options, int64_t layer, int64_t layers) {
  if (options.has("no_rope_layers")) {
    const Json &entry = options.list("no_rope_layers", layers)[layer];
    return entry != 0 && entry != false;
  }
  return !options.has("no_rope_layer_interval") ||
         (layer + 1) % options.size("no_rope_layer_interval") != 0;
}

bool is_windowed(const Options &options, int64_t layer, int64_t layers) {
  if (options.has("layer_types")) {
    const Json &type = options.list("layer_types", layers)[layer];
    if (type != "full_attention" && type != "sliding_attention")
      fail(R"(layer_types must hold "full_attention" or "sliding_attention", got )", type.dump());
    return type == "sliding_attention";
  }
  if (!options.has("sliding_window") || !options.flag("use_sliding_window", true)) return false;
  if (options.has("max_window_layers")) return layer >= options.size("max_window_layers", 0);
  if (options.has("sliding_window_pattern"))
    return (layer + 1) % options.size("sliding_window_pattern") != 0;
  return !options.has("no_rope_layer_interval") || !has_rope(options, layer, layers);
}

void add_layers(const Options &options, Model &model) {
  int64_t count = options.size("num_hidden_layers");
  if (count > max_layers) options.refuse("num_hidden_layers", message("at most ", max_layers));
  double scale = options.flag("scale_attn_weights", true)
                     ? 1 / std::sqrt(options.real("query_pre_attn_scalar",
                                                  static_cast<double>(model.head_size)))
                     : 1;
  std::vector<Json> known_ropes;
  for (int64_t i = 0; i < count; ++i) {
    Layer &layer = model.layers.emplace_back();
    if (is_windowed(options, i, count)) layer.window = options.size("sliding_window");
    layer.scale = options.flag("scale_attn_by_inverse_layer_idx")
                      ? scale / static_cast<double>(i + 1)
                      : scale;
    if (model.structure.is_classic || !has_rope(options, i, count)) continue;
    Options parameters = rope_parameters(options, layer.window > 0);
    layer.rope = static_cast<int>(
        std::find(known_ropes.begin(), known_ropes.end(), parameters.values) - known_ropes.begin());
    if (layer.rope < std::ssize(known_ropes)) continue;
    known_ropes.push_back(parameters.values);
    model.ropes.push_back(make_rope(parameters, model));
  }
}

} // namespace

const Family &find_family(std::string_view Family::*field, const std::string &name,
                          std::string_view what) {
  std::vector<std::string_view> names;
  for (const Family &family : families) {
    if ((family.*field).empty()) continue;
    if (family.*field == name) return family;
    names.push_back(family.*field);
  }
  fail(what, " must be one of ", join(names), ", got ", quote(name));
}

Options::Options(Json values) : values(std::move(values)) {
  if (!this->values.is_object()) fail("expected a JSON object, got ", this->values.type_name());
}

bool Options::has(const std::string &name) const { return !at(name).is_null(); }

const Json &Options::at(const std::string &name) const {
  static const Json absent;
  auto found = values.find(name);
  return found == values.end() ? absent : *found;
}

void Options::refuse(const std::string &name, std::string_view expected) const {
  constexpr size_t max_shown = 80;
  std::string actual = at(name).dump(-1, ' ', true, Json::error_handler_t::replace);
  fail(quote(name), " must be ", expected, ", got ",
       actual.size() > max_shown ? actual.substr(0, max_shown) + "..." : actual);
}

int64_t Options::size(const std::string &name, int64_t min) const {
  const Json &value = at(name);
  if (!value.is_number_integer() || value.get<int64_t>() < min || value.get<int64_t>() > INT32_MAX)
    refuse(name, message("a whole number from ", min, " to ", INT32_MAX));
  return value.get<int64_t>();
}

double Options::real(const std::string &name, std::optional<double> fallback) const {
  if (fallback && !has(name)) return *fallback;
  const Json &value = at(name);
  if (!value.is_number() || !(value.get<double>() > 0) || !std::isfinite(value.get<double>()))
    refuse(name, "a positive number");
  return value.get<double>();
}

bool Options::flag(const std::string &name, bool fallback) const {
  if (has(name) && !at(name).is_boolean()) refuse(name, "true or false");
  return has(name) ? at(name).get<bool>() : fallback;
}

std::string Options::text(const std::string &name) const {
  if (!at(name).is_string()) refuse(name, "a string");
  return at(name).get<std::string>();
}

Options Options::object(const std::string &name) const {
  if (has(name) && !at(name).is_object()) refuse(name, "an object");
  return Options(has(name) ? at(name) : Json::object());
}

const Json &Options::list(const std::string &name, int64_t count) const {
  if (!at(name).is_array() || std::ssize(at(name)) != count)
    refuse(name, message("a list of ", count, " entries"));
  return at(name);
}

Json options_in_config(const Family &family, Options config) {
  if (config.has("quantization_config"))
    config.refuse("quantization_config", "absent; load the float model, or a GGUF file");
  if (!config.at("per_layer_config").empty()) config.refuse("per_layer_config", "absent");
  for (const char *name : {"use_bidirectional_attention", "add_cross_attention"})
    if (config.flag(name)) config.refuse(name, "false");
  if (!config.flag("is_causal", true)) config.refuse("is_causal", "true");
  for (const auto &[own, common] : classic_names)
    if (family.structure.is_classic && config.has(own)) config.values[common] = config.at(own);
  // The first Gemma configs have a null here, and a `hidden_act` that is wrong.
  if (!config.has("hidden_activation")) config.values.erase("hidden_activation");
  Json known = default_options(family), options = Json::object();
  for (const auto &[name, value] : config.values.items())
    if (known.contains(name)) options[name] = value;
  return options;
}

Model configure(const Family &family, const Json &given) {
  Options options(default_options(family));
  options.values.update(given);
  auto size_or = [&](const std::string &name, int64_t fallback) {
    return options.has(name) ? options.size(name) : fallback;
  };
  Model model;
  model.structure = family.structure;
  model.vocabulary = options.size("vocab_size");
  model.width = options.size("hidden_size");
  model.hidden = size_or("intermediate_size", 4 * model.width);
  model.heads = options.size("num_attention_heads");
  model.key_heads = size_or("num_key_value_heads", model.heads);
  model.head_size = size_or("head_dim", model.width / model.heads);
  if (model.heads % model.key_heads != 0)
    options.refuse("num_key_value_heads", message("a divisor of the ", model.heads, " heads"));
  if (model.head_size < 1 || model.head_size > max_head_size)
    fail("the size of a head must be from 1 to ", max_head_size, ", got ", model.head_size);
  model.context = options.size("max_position_embeddings");
  model.is_context_strict = family.structure.is_classic;
  model.epsilon = options.real("rms_norm_eps");
  model.score_cap = options.real("attn_logit_softcapping", 0);
  model.logit_cap = options.real("final_logit_softcapping", 0);
  model.activation =
      options.text(options.has("hidden_activation") ? "hidden_activation" : "hidden_act");
  model.is_tied = options.flag("tie_word_embeddings");
  add_layers(options, model);
  return model;
}

} // namespace sartor::decoder
