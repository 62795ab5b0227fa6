// The families of decoders, and the meaning of their options. Options have the names of Hugging
// Face's config.json, into which GGUF's metadata is translated.
#pragma once

#include "import/decoder/model.h"

#include <nlohmann/json.hpp>

namespace sartor::decoder {

using Json = nlohmann::json;

struct Family {
  /// Its name in config.json, and in a GGUF file if it has one of its own there.
  std::string_view model_type, architecture;
  Structure structure;
  /// A JSON object of the options that it reads besides Llama's, or whose defaults differ.
  std::string_view options;
  /// Whether GGUF files reorder its queries and keys; see `Model::pairs_neighbours`.
  bool is_reordered_in_gguf = false;
};

/// Throws if no family has that value of `field`. `what` names the field in the message.
const Family &find_family(std::string_view Family::*field, const std::string &name,
                          std::string_view what);

/// An object of options, with errors that name the option.
class Options {
public:
  explicit Options(Json values);

  /// Whether the option is present and not null.
  bool has(const std::string &name) const;
  const Json &at(const std::string &name) const;
  /// A whole number, from `min` to 2^31 - 1.
  int64_t size(const std::string &name, int64_t min = 1) const;
  /// A finite positive number. Without a `fallback`, the option must be present.
  double real(const std::string &name, std::optional<double> fallback = {}) const;
  bool flag(const std::string &name, bool fallback = false) const;
  std::string text(const std::string &name) const;
  /// Empty if the option is absent.
  Options object(const std::string &name) const;
  /// An array of `count` entries.
  const Json &list(const std::string &name, int64_t count) const;
  [[noreturn]] void refuse(const std::string &name, std::string_view expected) const;

  Json values;
};

/// Reads a file of a model's folder that holds a JSON object.
Options read_json_object(const std::filesystem::path &path);
/// The ids in `eos_token_id`, if any.
Ints end_tokens_in(const Options &options);

/// The options of a config.json that the family reads; as in transformers, the others have no
/// effect. Throws on those that change every family in a way that Sartor lacks.
Json options_in_config(const Family &family, Options config);

/// Fills the sizes, options and layers of a model. An absent option takes the family's default.
Model configure(const Family &family, const Json &given);

/// Reads `rope_parameters` for heads of `head_size`, and sets the model's fields on the context.
Rope make_rope(const Options &parameters, Model &model);
/// Divides each frequency by its entry in the list `name`.
void divide_frequencies(Rope &rope, const Options &lists, const std::string &name);

} // namespace sartor::decoder
