// A decoder-only transformer as its files describe it: sizes, options and stored weights. The
// readers fill a `Model`, and graphs.h builds graphs from it.
#pragma once

#include "sartor/graph.h"
#include "support/platform/memory.h"
#include "support/shape/shape.h"

#include <filesystem>
#include <functional>
#include <map>

namespace sartor::decoder {

/// The role of a matrix or a norm. Those from `attention_norm` on belong to a layer.
enum class Part : uint8_t {
  embedding,
  positions,
  final_norm,
  head,
  attention_norm,
  query,
  key,
  value,
  /// The three matrices stacked, in a family that fuses them.
  query_key_value,
  query_norm,
  key_norm,
  attention_output,
  attention_post_norm,
  mlp_norm,
  gate,
  up,
  gate_up,
  down,
  mlp_post_norm
};

/// What sets a family's layers apart from Llama's.
struct Structure {
  /// GPT-2's: learned positions, layer norms, and an MLP without a gate.
  bool is_classic = false;
  /// One matrix gives the queries, keys and values, and one the gate and the MLP's input.
  bool is_fused = false;
  /// Each head's queries and keys have an RMS norm.
  bool norms_heads = false;
  /// Gemma's: attention and the MLP have a norm after them too, and embeddings are multiplied by
  /// the square root of the width.
  bool has_post_norms = false;
};

struct StoredTensor {
  /// For a block format, a vector of bytes.
  Array data;
  Ints shape;
  /// A block format such as "gguf:q4_0", or empty for floats.
  std::string format = {};
};

/// Rotary position embedding.
struct Rope {
  /// Radians per position, for each pair of elements that turns.
  std::vector<float> frequencies;
  /// LongRoPE takes these instead in a sequence that is longer than `Model::short_context`.
  std::vector<float> long_frequencies = {};
  /// Multiplies the cosines and sines.
  double magnitude = 1;
};

struct Layer {
  /// How many keys a query sees, its own included; 0 for all.
  int64_t window = 0;
  /// An index into `Model::ropes`, or -1.
  int rope = -1;
  /// Multiplies the attention scores.
  double scale = 1;
};

using TextFiles = std::map<std::string, std::string>;

struct Model {
  Structure structure;
  int64_t vocabulary = 0, width = 0, hidden = 0, heads = 0, key_heads = 0, head_size = 0;
  /// The most positions that the model was trained for. `is_context_strict` says that its
  /// arithmetic would change beyond them.
  int64_t context = 0;
  bool is_context_strict = false;
  /// 0 without LongRoPE.
  int64_t short_context = 0;
  double epsilon = 0, score_cap = 0, logit_cap = 0;
  /// As Hugging Face names it, such as "silu".
  std::string activation;
  /// Whether the embedding serves as the head where the files hold none.
  bool is_tied = false;
  std::vector<Rope> ropes;
  std::vector<Layer> layers;

  /// How the files store things: matrices as [in, out] and not [out, in]; norm weights less 1; and
  /// queries and keys ordered so that RoPE pairs neighbours, and not halves.
  bool is_transposed = false, norms_lack_one = false, pairs_neighbours = false;
  std::map<std::string, StoredTensor> tensors;
  /// Builds the float32 weights that replace those of `tensors` that are quantised on load.
  std::map<std::string, std::function<Tensor(const Graph &)>> quantized;
  /// A part's name in `tensors`, without the ".weight" or ".bias".
  std::function<std::string(Part, int64_t layer)> name_of;

  /// The tokens that end a text or a reply.
  Ints end_tokens;
  /// Reads the tokenizer and the chat template; see `LanguageModel::text_files`.
  std::function<TextFiles()> read_text_files;
};

/// Whether the path is a folder with a `config.json`.
bool is_hugging_face_folder(const std::filesystem::path &path);
bool has_safetensors(const std::filesystem::path &folder);
/// Ends a message about a folder that is no model that Sartor reads, by saying what to do with it.
/// It is empty, or starts with "; ".
std::string folder_advice(const std::filesystem::path &folder);
/// The files of a tokenizer and a chat template that a Hugging Face folder has, and its end tokens.
TextFiles read_text_files(const std::filesystem::path &folder);
Ints read_end_tokens(const std::filesystem::path &folder);
/// The readers must run inside `with_mapped_files`. They throw on an unknown family or option.
Model read_hugging_face(const std::filesystem::path &folder);
/// `path` may be any part of a split model, or empty if the bytes come from memory.
Model read_gguf(const SharedBytes &bytes, const std::filesystem::path &path);

} // namespace sartor::decoder
