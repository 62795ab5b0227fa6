// Generates tokens with a language model. Text is Python's part: this header works on token ids.
#pragma once

#include "sartor/program.h"

#include <functional>
#include <map>
#include <optional>

namespace sartor {

using Tokens = std::vector<int64_t>;

struct LanguageModelOptions {
  /// As in `CompileOptions`. `threads` and `device` are the only options that a package takes.
  int threads = 0;
  /// The most tokens in a sequence, prompt and reply together. By default the model's own limit,
  /// but at most 32,768, or on a GPU 4,096.
  int64_t context = 0;
  /// "int8" or "int4" quantises float weights while they load.
  std::string weights = {};
  /// "float32", "float16" or "int8". By default float16 for quantised weights, and otherwise
  /// float32.
  std::string cache_dtype = {};
  /// As in `CompileOptions`.
  std::string precision = "exact";
  std::string device = {};
  /// How many sequences `generate_batch` runs together. It takes more in several rounds. By
  /// default 8, or on a GPU 1.
  std::optional<int64_t> max_batch = {};
  /// As in `CompileOptions`.
  std::vector<std::string> cpus = {};
  bool cache = true;
};

struct GenerateOptions {
  /// By default there is no limit but an end token.
  std::optional<int64_t> max_tokens = {};
  /// 0 always takes the likeliest token. That is the default, unless `top_k`, `top_p`, `min_p` or
  /// `seed` is set, which make it 1.
  std::optional<double> temperature = {};
  /// Samples from the `top_k` likeliest tokens; 0 for all.
  int64_t top_k = 0;
  /// Samples from the fewest of those whose probabilities add up to `top_p`.
  double top_p = 1;
  /// Leaves out the tokens that are less than `min_p` times as likely as the likeliest.
  double min_p = 0;
  /// Divides the positive logits of tokens that the sequence holds, and multiplies the negative.
  double repetition_penalty = 1;
  /// The same seed gives the same tokens. Sequence i of a batch takes `seed` + i.
  std::optional<uint64_t> seed = {};
  /// The tokens that end a sequence, and are not part of it. By default the model's own.
  std::optional<Tokens> end_tokens = {};
};

class GenerationState;
class KeyValueSlots;

/// Sequences that are being generated, one token at a time.
class SARTOR_API Generation {
public:
  /// Generations come from `LanguageModel::start`.
  explicit Generation(std::shared_ptr<GenerationState> state) : state_(std::move(state)) {}

  struct Token {
    /// The index of the prompt that it continues.
    int64_t sequence;
    int64_t id;
  };
  /// The next token of each sequence that is running. Empty once all have ended. Throws if a
  /// sequence needs more room than the context has.
  std::vector<Token> next();
  /// Ends one sequence early.
  void stop(int64_t sequence);

private:
  std::shared_ptr<GenerationState> state_;
};

/// A decoder and its key/value cache. A prompt that starts like the last sequence reuses that part
/// of the cache. Threads and generations may share a model, and take turns; copies share the cache.
class SARTOR_API LanguageModel {
public:
  /// Reads a GGUF file, a Hugging Face folder, an ONNX decoder or its folder, or a package. The
  /// runtime library lacks this constructor.
  explicit LanguageModel(const std::filesystem::path &path,
                         const LanguageModelOptions &options = {});
  /// Takes the result of `load_program` on a package that `save` wrote.
  explicit LanguageModel(Program program);

  /// Returns the new tokens. `on_token` gets each as it is made, and returns whether to go on.
  Tokens generate(const Tokens &prompt, const GenerateOptions &options = {},
                  const std::function<bool(int64_t)> &on_token = nullptr) const;
  std::vector<Tokens> generate_batch(const std::vector<Tokens> &prompts,
                                     const GenerateOptions &options = {}) const;
  /// Checks the prompts and the options, and leaves all other work to `Generation::next`.
  Generation start(const std::vector<Tokens> &prompts, const GenerateOptions &options = {}) const;
  /// The logits after each token, float32 [tokens, vocabulary], from an empty context.
  Array logits(const Tokens &tokens) const;

  /// Writes a package, with the tokenizer and without the contents of the cache.
  void save(const std::filesystem::path &path) const;

  int64_t context() const;
  int64_t vocabulary_size() const;
  Tokens end_tokens() const;
  /// The model's tokenizer and chat template, by file name, such as "tokenizer.json". Those of a
  /// GGUF file are its "tokenizer." keys, as "gguf_tokenizer.json".
  std::map<std::string, std::string> text_files() const;
  /// How many tokens have gone through the model so far. Those found in the cache do not count.
  int64_t tokens_read() const;

private:
  std::shared_ptr<KeyValueSlots> slots_;
};

} // namespace sartor
