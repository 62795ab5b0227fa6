#include "sartor/language_model.h"

#include "runtime/language/sampler.h"
#include "runtime/language/slots.h"
#include "support/message.h"
#include "support/shape/shape.h"

namespace sartor {

/// Takes the prompts in rounds of as many as the cache has slots.
class GenerationState {
public:
  GenerationState(std::shared_ptr<KeyValueSlots> slots, std::vector<Tokens> prompts,
                  const GenerateOptions &options)
      : slots_(std::move(slots)), prompts_(std::move(prompts)), options_(options),
        end_tokens_(options.end_tokens.value_or(slots_->settings.end_tokens)),
        has_ended_(prompts_.size(), options.max_tokens == 0) {}

  std::vector<Generation::Token> next() {
    std::scoped_lock lock(mutex_);
    std::vector<Generation::Token> made;
    while (made.empty()) {
      drop_ended_edges();
      if (!running_.empty())
        made = advance();
      else if (!start_round())
        break;
    }
    return made;
  }

  void stop(int64_t sequence) {
    std::scoped_lock lock(mutex_);
    if (sequence < 0 || sequence >= std::ssize(prompts_))
      fail("a sequence's index must be below ", prompts_.size(), ", got ", sequence);
    has_ended_[sequence] = true;
  }

private:
  /// A run needs consecutive slots, so a sequence that ends between two others keeps running.
  void drop_ended_edges() {
    while (!running_.empty() && has_ended_[first_ + running_.size() - 1]) running_.pop_back();
    for (; !running_.empty() && has_ended_[first_]; ++first_) running_.erase(running_.begin());
  }

  bool start_round() {
    first_ = round_start_ = round_end_;
    round_end_ = std::min(round_start_ + slots_->settings.slots, std::ssize(prompts_));
    std::span<const Tokens> prompts(prompts_.begin() + round_start_, prompts_.begin() + round_end_);
    int64_t longest = 0;
    for (const Tokens &prompt : prompts) longest = std::max(longest, std::ssize(prompt));
    samplers_.clear();
    for (const Tokens &prompt : prompts) {
      samplers_.emplace_back(options_, round_start_ + std::ssize(running_));
      running_.push_back({prompt, longest - std::ssize(prompt)});
    }
    steps_ = 0;
    return !prompts.empty();
  }

  /// Moves the sequences to the start of their slots, as far as the longest that still runs allows.
  void make_room() {
    int64_t context = slots_->settings.context, room = context;
    if (running_[0].end() <= context) return;
    for (int64_t i = 0; i < std::ssize(running_); ++i)
      if (!has_ended_[first_ + i]) room = std::min(room, running_[i].start);
    if (room == 0)
      fail("the context is full: expected at most ", context, " tokens in a sequence, got ",
           context + 1, "; shorten the prompt, lower max_tokens or raise context");
    int64_t end = running_[0].end() - room;
    for (int64_t i = 0; i < std::ssize(running_); ++i) {
      if (has_ended_[first_ + i]) running_[i].tokens = {0};
      running_[i].start = end - std::ssize(running_[i].tokens);
    }
  }

  std::vector<Generation::Token> advance() {
    make_room();
    std::vector<Array> logits = slots_->last_logits(running_, first_ - round_start_);
    Tokens picked(running_.size());
    for (int64_t i = 0; i < std::ssize(running_); ++i)
      if (!has_ended_[first_ + i])
        picked[i] = samplers_[first_ - round_start_ + i].pick(logits[i].values<float>(),
                                                              running_[i].tokens);
    ++steps_;
    std::vector<Generation::Token> made;
    for (int64_t i = 0; i < std::ssize(running_); ++i) {
      running_[i].tokens.push_back(picked[i]);
      bool is_over = has_ended_[first_ + i] || contains(end_tokens_, picked[i]);
      if (!is_over) made.push_back({first_ + i, picked[i]});
      has_ended_[first_ + i] = is_over || steps_ == options_.max_tokens;
    }
    return made;
  }

  std::mutex mutex_;
  std::shared_ptr<KeyValueSlots> slots_;
  std::vector<Tokens> prompts_;
  GenerateOptions options_;
  Tokens end_tokens_;
  std::vector<bool> has_ended_;
  /// The round has the prompts [round_start_, round_end_), and a sampler for each. `running_` holds
  /// the sequences from number `first_` on.
  int64_t round_start_ = 0, round_end_ = 0, first_ = 0, steps_ = 0;
  std::vector<TokenSampler> samplers_;
  std::vector<PlacedTokens> running_;
};

std::vector<Generation::Token> Generation::next() { return state_->next(); }
void Generation::stop(int64_t sequence) { state_->stop(sequence); }

LanguageModel::LanguageModel(Program program)
    : slots_(std::make_shared<KeyValueSlots>(std::move(program))) {}

Generation LanguageModel::start(const std::vector<Tokens> &prompts,
                                const GenerateOptions &options) const {
  expect_valid(options);
  for (size_t i = 0; i < prompts.size(); ++i)
    in_context(prompts.size() > 1 ? message("prompt ", i) : "the prompt",
               [&] { slots_->expect_valid(prompts[i]); });
  return Generation(std::make_shared<GenerationState>(slots_, prompts, options));
}

Tokens LanguageModel::generate(const Tokens &prompt, const GenerateOptions &options,
                               const std::function<bool(int64_t)> &on_token) const {
  Generation generation = start({prompt}, options);
  Tokens tokens;
  for (auto made = generation.next(); !made.empty(); made = generation.next()) {
    tokens.push_back(made[0].id);
    if (on_token && !on_token(made[0].id)) break;
  }
  return tokens;
}

std::vector<Tokens> LanguageModel::generate_batch(const std::vector<Tokens> &prompts,
                                                  const GenerateOptions &options) const {
  Generation generation = start(prompts, options);
  std::vector<Tokens> results(prompts.size());
  for (auto made = generation.next(); !made.empty(); made = generation.next())
    for (const auto &[sequence, id] : made) results[sequence].push_back(id);
  return results;
}

Array LanguageModel::logits(const Tokens &tokens) const { return slots_->all_logits(tokens); }
void LanguageModel::save(const std::filesystem::path &path) const {
  slots_->empty_program().save(path);
}
int64_t LanguageModel::context() const { return slots_->settings.context; }
int64_t LanguageModel::vocabulary_size() const { return slots_->vocabulary; }
Tokens LanguageModel::end_tokens() const { return slots_->settings.end_tokens; }
std::map<std::string, std::string> LanguageModel::text_files() const {
  return slots_->settings.text_files;
}
int64_t LanguageModel::tokens_read() const { return slots_->tokens_read(); }

} // namespace sartor
