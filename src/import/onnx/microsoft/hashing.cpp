// Hashes of numbers, and of the n-grams that end at each token.
#include "import/onnx/microsoft/rules.h"

#include "support/dtype/element.h"

namespace sartor::onnx::microsoft {
namespace {

Tensor rotated_left(const Tensor &x, int bits) {
  Tensor high = left_shift(x, bits);
  return bitwise_or(high, right_shift(x, 32 - bits));
}

/// MurmurHash3_x86_32 of each element's bytes.
Results murmur_hash(Node &n) {
  Tensor x = n.input(0);
  int64_t bytes = dtype_size(x.dtype());
  if ((bytes != 4 && bytes != 8) || x.dtype() == DType::complex64)
    fail("expected numbers of 32 or 64 bits, got ", x.type());
  Tensor bits = bit_cast(x, bytes == 4 ? DType::uint32 : DType::uint64);
  Tensor hash = constant(n.graph, Array::scalar(static_cast<uint32_t>(n.integer("seed", 0))));
  for (int64_t word = 0; word < bytes / 4; ++word) {
    Tensor block = astype(right_shift(bits, 32 * word), DType::uint32);
    block = rotated_left(block * int64_t{0xcc9e2d51}, 15) * 0x1b873593;
    hash = rotated_left(bitwise_xor(hash, block), 13) * 5 + int64_t{0xe6546b64};
  }
  auto folded = [](const Tensor &h, int shift) { return bitwise_xor(h, right_shift(h, shift)); };
  hash = folded(bitwise_xor(hash, bytes), 16) * int64_t{0x85ebca6b};
  hash = folded(folded(hash, 13) * int64_t{0xc2b2ae35}, 16);
  return n.flag("positive", true) ? hash : bit_cast(hash, DType::int32);
}

/// The hashes with which Engram looks up embeddings. All ids are [batch, length].
class NGramHasher {
public:
  /// The past ids are the input at `past_input`. The heads' offsets and the end token follow.
  NGramHasher(Node &n, size_t past_input)
      : n_(n), past_input_(past_input), history_(at_least(n, "max_ngram_size", 2) - 1),
        end_token_(n.optional_input(past_input + 2)) {
    n.require({Relation::at_most, history_ + 1, n.input(1).dim(0),
               "expected {} multipliers or more, got {}"});
    Tensor pad =
        constant(n.graph, scalar_array(n.input(0).dtype(), n.attribute<int64_t>("pad_id")));
    filler_ = end_token_ ? reshape(end_token_, {}) : pad;
  }

  int64_t history() const { return history_; }

  /// `ids`, with the ids that precede this run prepended.
  Tensor with_past(const Tensor &ids) const {
    Tensor past = n_.optional_input(past_input_);
    Shape shape{ids.dim(0), history_};
    return concatenate({past ? ensure_shape(past, shape) : broadcast_to(filler_, shape), ids}, 1);
  }

  /// `segments`, with the past's segment ids prepended. By default the past is in the first
  /// segment.
  Tensor with_past_segments(const Tensor &segments, const Tensor &past) const {
    if (!segments) return {};
    return past ? concatenate({past, segments}, 1)
                : pad_ends(segments, 0, {0, history_}, {0, 0}, "edge");
  }

  /// From ids, and any segment ids, with their past. Gives [batch, length, heads].
  Tensor hashes(const Tensor &ids, const Tensor &segments) const {
    bool resets = n_.flag("reset_on_eos") && end_token_;
    auto earlier = [&](const Tensor &x, int64_t shift) {
      return crop(x, {0, history_ - shift}, {0, shift});
    };
    Tensor current = earlier(ids, 0), mix = current * entry_of(n_.input(1), 0);
    Tensor is_cut = constant(n_.graph, Array::scalar(false));
    Tensors mixes;
    for (int64_t shift = 1; shift <= history_; ++shift) {
      Tensor id = earlier(ids, shift);
      if (resets) is_cut = logical_or(is_cut, equal(id, filler_));
      if (segments) {
        Tensor segment = earlier(segments, shift);
        is_cut = logical_or(is_cut, not_equal(segment, earlier(segments, shift - 1)));
      }
      id = where(is_cut, filler_, id);
      mix = bitwise_xor(mix, id * entry_of(n_.input(1), shift));
      mixes.push_back(expand_dims(mix, {2, 3}));
    }
    Tensor vocabularies = reshape(n_.input(2), {history_, at_least(n_, "n_head_per_ngram", 1)});
    Tensor y = flatten_from(remainder(concatenate(mixes, 2), vocabularies), 2);
    Tensor offsets = n_.optional_input(past_input_ + 1);
    return offsets ? y + offsets : y;
  }

private:
  Node &n_;
  size_t past_input_;
  int64_t history_;
  Tensor end_token_;
  /// Stands for the ids before the start of a sequence or a segment.
  Tensor filler_;
};

Results ngram_hashes(Node &n) {
  expect_rank("input_ids", n.input(0), 2);
  NGramHasher hasher(n, 3);
  Tensor ids = hasher.with_past(n.input(0));
  Tensor y = hasher.hashes(ids, hasher.with_past_segments(n.optional_input(6), {}));
  return Tensors{y, crop(ids, {0, n.input(0).dim(1)}, {0, 0})};
}

Results ragged_ngram_hashes(Node &n) {
  expect_default(n, "state_update_capacity");
  expect_rank("input_ids", n.input(0), 1);
  RaggedBatch batch(n, n.input(3), n.input(0).dim(0));
  NGramHasher hasher(n, 4);
  Tensor ids = hasher.with_past(batch.padded(n.input(0))), segments = n.optional_input(7);
  if (segments) segments = hasher.with_past_segments(batch.padded(segments), n.optional_input(8));
  return Tensors{batch.packed(hasher.hashes(ids, segments)),
                 window_from(ids, batch.lengths, hasher.history()),
                 segments ? window_from(segments, batch.lengths, hasher.history()) : Tensor()};
}

} // namespace

std::vector<Rule> hashing_rules() {
  return {
      {"com.microsoft.MurmurHash3", 1, murmur_hash},
      {"com.microsoft.NGramHashMapping", 1, ngram_hashes},
      {"com.microsoft.VarlenNGramHashMapping", 1, ragged_ngram_hashes},
  };
}

} // namespace sartor::onnx::microsoft
