// Rotary embeddings that read their cosines and sines from caches.
#include "import/onnx/microsoft/rules.h"

namespace sartor::onnx::microsoft {
namespace {

/// The input as [batch, length, heads, depth] or with the heads first, and the caches that it uses.
struct RotaryInputs {
  explicit RotaryInputs(Node &n)
      : x(n.input(0)), caches{n.input(2), n.input(3)}, heads_axis(x.rank() == 3 ? 2 : 1) {
    n.ignore("is_packed_batching"); // It only lifts ONNX Runtime's limit on the length.
    int64_t heads = n.integer("num_heads", 0), turned = n.integer("rotary_embedding_dim", 0);
    for (Tensor &cache : caches) {
      expect_rank("a cache of cosines or sines", cache, 2);
      if (turned > 0) cache = columns_of(cache, 0, turned / 2);
    }
    if (x.rank() == 3)
      x = heads > 0 ? unpacked(x, heads)
                    : reshape(x, {x.dim(0), x.dim(1), -1, caches[0].dim(-1) * 2});
    expect_rank("the input", x, 4);
  }

  Tensor x;
  std::array<Tensor, 2> caches;
  int64_t heads_axis;
};

Results rotate_by_caches(Node &n) {
  n.ignore("scale"); // ONNX Runtime does too.
  auto [x, caches, heads_axis] = RotaryInputs(n);
  Tensor positions = n.input(1);
  if (positions.rank() < 2) {
    Tensor first = reshape(positions, {1, 1});
    positions = first + astype(iota(n.graph, x.dim(3 - heads_axis)), positions.dtype());
  }
  return reshape(rotated(x, heads_axis, positions, caches, n.flag("interleaved")),
                 n.input(0).shape());
}

/// For each frequency, whether it takes the position in time (0), height (1) or width (2).
Ints position_streams(Node &n, int64_t frequencies) {
  auto sections = n.attribute<Ints>("mrope_section");
  expect_length("mrope_section", sections, 3);
  auto is_within = [&](int64_t size) { return size >= 0 && size <= frequencies; };
  if (!std::ranges::all_of(sections, is_within) ||
      sections[0] + sections[1] + sections[2] != frequencies)
    fail("mrope_section must share out ", frequencies, " frequencies, got ", sections);
  int64_t layout = n.integer("mrope_layout", 0);
  expect_choice("mrope_layout", to_text(layout), {"0", "1"});
  Ints streams(frequencies);
  for (int64_t i = 0; i < frequencies; ++i) {
    if (layout == 0)
      streams[i] = i < sections[0] ? 0 : i < sections[0] + sections[1] ? 1 : 2;
    else
      streams[i] = i < 3 * sections[i % 3] ? i % 3 : 0;
  }
  return streams;
}

/// M-RoPE, of vision-language models.
Results rotate_by_streams(Node &n) {
  auto [x, caches, heads_axis] = RotaryInputs(n);
  expect_rank("position_ids", n.input(1), 3);
  Ints streams = position_streams(n, n.assume(caches[0].dim(1)));
  Tensor positions = take(transpose(n.input(1), {1, 2, 0}), Array::from(streams), 2);
  Tensors angles;
  for (const Tensor &cache : caches) {
    Tensor rows = take_along_axis(cache, as_rows(positions), 0);
    angles.push_back(expand_dims(reshape(wide(rows), positions.shape()), heads_axis) *
                     n.real("scale", 1));
  }
  Tensor y = rotary_embedding(wide(x), angles[0], angles[1], n.flag("interleaved"));
  return astype(reshape(y, n.input(0).shape()), x.dtype());
}

} // namespace

Tensor rotated(const Tensor &x, int64_t heads_axis, const Tensor &positions,
               const std::array<Tensor, 2> &caches, bool is_interleaved) {
  Tensors angles;
  for (const Tensor &cache : caches) {
    expect_rank("a cache of cosines or sines", cache, 2);
    angles.push_back(expand_dims(take(cache, positions, 0), heads_axis));
  }
  return rotary_embedding(x, angles[0], angles[1], is_interleaved);
}

std::vector<Rule> rotary_rules() {
  return {
      {"com.microsoft.MRotaryEmbedding", 1, rotate_by_streams},
      {"com.microsoft.RotaryEmbedding", 1, rotate_by_caches},
  };
}

} // namespace sartor::onnx::microsoft
