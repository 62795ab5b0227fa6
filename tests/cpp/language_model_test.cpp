#include "errors.h"

#include <fstream>
#include <sartor/sartor.h>
#include <unistd.h>

namespace sartor {
namespace {

namespace fs = std::filesystem;
using testing::ElementsAre;

/// A Llama that counts: its layer adds nothing, and its head follows each token with the next.
class CountingModel : public testing::Test {
protected:
  static constexpr int64_t size = 8;

  CountingModel() {
    fs::create_directory(folder);
    std::ofstream(folder / "config.json") << R"({
      "model_type": "llama", "vocab_size": 8, "hidden_size": 8, "intermediate_size": 8,
      "num_hidden_layers": 1, "num_attention_heads": 2, "max_position_embeddings": 12,
      "eos_token_id": 7})";
    Array ones = Array::from(std::vector<float>(size, 1));
    NamedArrays weights{{"model.embed_tokens.weight", shift(0)},
                        {"model.norm.weight", ones},
                        {"lm_head.weight", shift(1)}};
    for (std::string norm : {"input_layernorm", "post_attention_layernorm"})
      weights.set("model.layers.0." + norm + ".weight", ones);
    for (std::string matrix : {"self_attn.q", "self_attn.k", "self_attn.v", "self_attn.o",
                               "mlp.gate", "mlp.up", "mlp.down"})
      weights.set("model.layers.0." + matrix + "_proj.weight",
                  Array::zeros(DType::float32, {size, size}));
    save_safetensors(folder / "model.safetensors", weights);
  }
  ~CountingModel() override { fs::remove_all(folder); }

  static Array shift(int64_t by) {
    Array matrix = Array::zeros(DType::float32, {size, size});
    for (int64_t i = 0; i < size; ++i) matrix.values<float>()[(i + by) % size * size + i] = 1;
    return matrix;
  }

  fs::path folder = fs::temp_directory_path() / ("sartor-decoder-" + std::to_string(getpid()));
};

TEST_F(CountingModel, GeneratesUntilAnEndTokenALimitOrTheCallbackStops) {
  LanguageModel model(folder, {.cache = false});
  EXPECT_THAT(model.generate({0, 3}), ElementsAre(4, 5, 6));
  EXPECT_THAT(model.generate({3}, {.max_tokens = 2}), ElementsAre(4, 5));
  EXPECT_THAT(model.generate({6}, {.end_tokens = Tokens{2}}), ElementsAre(7, 0, 1));
  EXPECT_THAT(model.generate({0}, {}, [](int64_t token) { return token < 2; }), ElementsAre(1, 2));
  EXPECT_THAT([&] { model.generate({0}, {.end_tokens = Tokens{}}); },
              fails_with("the context is full: expected at most 12 tokens"));
  EXPECT_THAT([&] { model.generate({8}); }, fails_with("from 0 to 7, got 8"));
}

TEST_F(CountingModel, APackageRunsBatchesAndStopsOneSequence) {
  LanguageModel(folder, {.max_batch = 3, .cache = false}).save(folder / "model.sartor");
  LanguageModel model(load_program(folder / "model.sartor"));
  EXPECT_THAT(model.generate_batch({{4}, {1, 6}, {0, 0, 5}, {3}}),
              ElementsAre(Tokens{5, 6}, Tokens{}, Tokens{6}, Tokens{4, 5, 6}));

  Generation generation = model.start({{0}, {1}, {2}});
  EXPECT_EQ(generation.next().size(), 3);
  generation.stop(1);
  EXPECT_THAT(generation.next(), ElementsAre(testing::FieldsAre(0, 2), testing::FieldsAre(2, 4)));
  EXPECT_THAT([&] { generation.stop(3); }, fails_with("must be below 3, got 3"));
}

} // namespace
} // namespace sartor
