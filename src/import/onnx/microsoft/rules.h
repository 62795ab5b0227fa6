// Rule tables and shared helpers for ONNX Runtime's domain, com.microsoft. Where a schema is silent
// or differs from the CPU kernel, the rules follow the kernel.
#pragma once

#include "import/onnx/heads.h"

namespace sartor::onnx::microsoft {

using Tensors = std::vector<Tensor>;

constexpr double infinity = std::numeric_limits<double>::infinity();

std::vector<Rule> decoding_rules();
std::vector<Rule> expert_rules();
std::vector<Rule> gating_rules();
std::vector<Rule> generation_rules();
std::vector<Rule> grouped_attention_rules();
std::vector<Rule> hashing_rules();
std::vector<Rule> layer_rules();
std::vector<Rule> linear_attention_rules();
std::vector<Rule> lstm_rules();
std::vector<Rule> multi_head_attention_rules();
std::vector<Rule> packed_weight_rules();
std::vector<Rule> qlinear_rules();
std::vector<Rule> rotary_rules();
std::vector<Rule> tensor_rules();

/// Applies the default domain's rule for `op`, whose inputs and attributes the node shares.
Results as_standard_op(Node &n, std::string_view op, int64_t opset);

/// Throws unless the attribute is absent or equals `value`; for example, for options that only ONNX
/// Runtime's GPU kernels implement.
void expect_default(Node &n, std::string_view name, int64_t value = 0);
/// A required attribute, which must be `min_value` or more.
int64_t at_least(Node &n, std::string_view name, int64_t min_value);
/// The value of an input of one integer, as a symbolic size; see `Node::sizes_of`.
Dim size_input(Node &n, size_t index);

/// Widens a 16-bit float to float32. An empty handle stays empty.
Tensor wide(const Tensor &x);
/// `count` entries of the last axis, from `first` on.
Tensor columns_of(const Tensor &x, const Dim &first, const Dim &count);
/// One entry of the first axis, as a view. Unlike `take`, it keeps constant weights packable.
Tensor entry_of(const Tensor &x, int64_t index);
/// Reshapes the last axis of `x` into `axes`.
Tensor split_last_axis(const Tensor &x, const Shape &axes);
/// Flattens all axes but the last into one.
Tensor as_rows(const Tensor &x);

/// The first `count` values of 2, 4 or 8 bits along the last axis of uint8, lowest bits first.
Tensor unpack_bits(const Tensor &bytes, int64_t bits, const Dim &count);
/// The default zero point of `bits`-bit quantised values.
Tensor default_zero_point(const Graph &graph, int64_t bits);

/// Applies rotary embedding at `positions`, [batch, length]. `x` is [batch, length, heads, depth]
/// or has the heads first, as `heads_axis` says. `caches` are the cosines and the sines.
Tensor rotated(const Tensor &x, int64_t heads_axis, const Tensor &positions,
               const std::array<Tensor, 2> &caches, bool is_interleaved);

/// `scores`, with the value `banned` for each token that would repeat an n-gram of `size` tokens in
/// its row of `ids`.
Tensor ban_repeated_ngrams(const Tensor &ids, const Tensor &scores, int64_t size, double banned);

/// Sequences of different lengths, concatenated along the first axis of a tensor.
class RaggedBatch {
public:
  /// `offsets` has the start of each sequence, followed by the total, `tokens`.
  RaggedBatch(Node &n, const Tensor &offsets, const Dim &tokens);

  /// From [tokens, ...] to [batch, longest, ...], with zeros after each sequence.
  Tensor padded(const Tensor &x) const;
  /// Undoes `padded`.
  Tensor packed(const Tensor &x) const;

  /// The length of each sequence, as int64.
  Tensor lengths;

private:
  Dim tokens_, longest_;
  /// For each token, its index in [batch * longest].
  Tensor slots_;
};

/// From each row i of [batch, length, ...], takes `count` entries starting at `starts[i]`.
Tensor window_from(const Tensor &x, const Tensor &starts, const Dim &count);

} // namespace sartor::onnx::microsoft
