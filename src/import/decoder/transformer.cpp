#include "import/decoder/transformer.h"

#include "import/common/gguf.h"

#include <cmath>

namespace sartor::decoder {
namespace {

Tensor activated(const Tensor &x, const std::string &name) {
  if (name == "silu" || name == "swish") return silu(x);
  if (name == "gelu_new" || name == "gelu_pytorch_tanh" || name == "gelu_fast")
    return gelu(x, "tanh");
  if (name == "gelu") return gelu(x);
  if (name == "relu") return relu(x);
  fail("the activation must be silu, swish, gelu, gelu_new, gelu_fast, gelu_pytorch_tanh or relu, "
       "got ",
       quote(name));
}

class Transformer {
public:
  Transformer(const Model &model, const Graph &graph, const TransformerInputs &inputs)
      : model_(model), structure_(model.structure), graph_(graph), inputs_(inputs) {}

  Tensor logits() {
    Tensor x = embedded();
    for (const Rope &rope : model_.ropes) rotations_.push_back(rotation(rope));
    for (layer_ = 0; layer_ < std::ssize(model_.layers); ++layer_) {
      Tensor update = attended(normed(x, Part::attention_norm));
      x = with_residual(needed_positions(x), update, Part::attention_post_norm);
      x = with_residual(x, mlp(normed(x, Part::mlp_norm)), Part::mlp_post_norm);
    }
    x = head(normed(x, Part::final_norm));
    for (const auto &[name, tensor] : model_.tensors)
      if (!weights_.contains(name))
        fail("expected only the weights of a language model of this family, got ", quote(name));
    return x;
  }

private:
  struct Rotation {
    Tensor cos, sin;
  };

  std::string name_of(Part part) const { return model_.name_of(part, layer_); }
  SourceLocScope at(Part part, const char *op) const { return {graph_, {name_of(part), op}}; }

  /// Of the tokens whose logits are not wanted, the last layer needs only the keys and values.
  Tensor needed_positions(const Tensor &x, int64_t axis = 1) const {
    bool is_last = layer_ + 1 == std::ssize(model_.layers);
    return is_last && inputs_.wanted ? take(x, inputs_.wanted, axis) : x;
  }

  /// A weight as float32.
  Tensor weight(const std::string &name, const Ints &shape) {
    if (auto known = weights_.find(name); known != weights_.end()) return known->second;
    auto found = model_.tensors.find(name);
    if (found == model_.tensors.end()) fail("expected a tensor ", quote(name), ", got none");
    const auto &[data, stored_shape, format] = found->second;
    if (stored_shape != shape)
      fail("tensor ", quote(name), ": expected the shape ", shape, ", got ", stored_shape);
    if (model_.quantized.contains(name)) return weights_[name] = model_.quantized.at(name)(graph_);
    if (format.empty() && (!is_float(data.dtype()) || dtype_size(data.dtype()) < 2))
      fail("tensor ", quote(name), ": expected floats of 16 bits or more, got ", data.dtype());
    Tensor value = constant(graph_, data);
    if (!format.empty()) value = decode_gguf(value, format, shape, GgufScales::nested);
    name_tensor(name, value);
    return weights_[name] = value.dtype() == DType::float32 ? value : astype(value, DType::float32);
  }
  Tensor weight(Part part, const Ints &shape) { return weight(name_of(part) + ".weight", shape); }

  Tensor with_bias(const Tensor &x, Part part) {
    std::string name = name_of(part) + ".bias";
    return model_.tensors.contains(name) ? x + weight(name, {x.dim(-1).value()}) : x;
  }

  Tensor linear(const Tensor &x, Part part, int64_t outputs) {
    SourceLocScope source_loc = at(part, "Linear");
    int64_t inputs = x.dim(-1).value();
    return with_bias(matmul(x, model_.is_transposed
                                   ? weight(part, {inputs, outputs})
                                   : transpose_matrices(weight(part, {outputs, inputs}))),
                     part);
  }

  Tensor normed(const Tensor &x, Part part) {
    SourceLocScope source_loc = at(part, structure_.is_classic ? "LayerNorm" : "RMSNorm");
    Tensor scale = weight(part, {x.dim(-1).value()});
    if (model_.norms_lack_one) scale = scale + 1;
    if (!structure_.is_classic) return rms_norm(x, scale, -1, model_.epsilon);
    Tensor bias = weight(name_of(part) + ".bias", {model_.width});
    return layer_norm(x, scale, bias, -1, model_.epsilon);
  }

  Tensor with_residual(const Tensor &x, const Tensor &update, Part post_norm) {
    SourceLocScope source_loc(graph_, {message("layer ", layer_), "Add"});
    return x + (structure_.has_post_norms ? normed(update, post_norm) : update);
  }

  Tensor embedded() {
    SourceLocScope source_loc = at(Part::embedding, "Embedding");
    Tensor x = take(weight(Part::embedding, {model_.vocabulary, model_.width}), inputs_.tokens, 0);
    if (structure_.has_post_norms) return x * std::sqrt(static_cast<double>(model_.width));
    if (!structure_.is_classic) return x;
    return x + take(weight(Part::positions, {model_.context, model_.width}), inputs_.positions, 0);
  }

  /// The cosines and sines, [batch, length, 1, pairs].
  Rotation rotation(const Rope &rope) {
    SourceLocScope source_loc(graph_, {"positions", "RotaryEmbedding"});
    Tensor frequencies = constant(graph_, Array::from(rope.frequencies));
    if (!rope.long_frequencies.empty())
      frequencies = where(reshape(greater(inputs_.lengths, model_.short_context),
                                  {inputs_.lengths.dim(0), 1, 1, 1}),
                          Array::from(rope.long_frequencies), frequencies);
    Tensor positions = astype(inputs_.positions, DType::float32);
    Tensor angles = reshape(positions, joined(positions.shape(), Shape{1, 1})) * frequencies;
    return {cos(angles) * rope.magnitude, sin(angles) * rope.magnitude};
  }

  /// Splits the last axis into heads, which go before the positions. With a `norm`, it is for
  /// queries or keys, and also applies that and RoPE where the layer has them.
  Tensor as_heads(Tensor x, std::optional<Part> norm = {}) {
    x = reshape(x, {x.dim(0), x.dim(1), x.dim(2) / model_.head_size, model_.head_size});
    if (norm && structure_.norms_heads) x = normed(x, *norm);
    if (int rope = model_.layers[layer_].rope; norm && rope >= 0)
      x = rotary_embedding(x, rotations_[rope].cos, rotations_[rope].sin, model_.pairs_neighbours);
    return transpose(x, {0, 2, 1, 3});
  }

  /// Several projections of `x`, whose matrices the family may have stacked into `fused`.
  std::vector<Tensor> projections(const Tensor &x, Part fused,
                                  const std::vector<std::pair<Part, int64_t>> &parts) {
    std::vector<Tensor> results;
    Shape sizes;
    Dim total = 0;
    for (const auto &[part, size] : parts) {
      if (!structure_.is_fused) results.push_back(linear(x, part, size));
      sizes.emplace_back(size);
      total = total + size;
    }
    return structure_.is_fused ? split(linear(x, fused, total.value()), 0, 2, sizes) : results;
  }

  Tensor attended(const Tensor &x) {
    const Layer &layer = model_.layers[layer_];
    SourceLocScope source_loc(graph_, {message("layer ", layer_), "Attention"});
    int64_t query_size = model_.heads * model_.head_size;
    int64_t key_size = model_.key_heads * model_.head_size;
    std::vector<Tensor> parts =
        projections(x, Part::query_key_value,
                    {{Part::query, query_size}, {Part::key, key_size}, {Part::value, key_size}});
    Tensor query = needed_positions(as_heads(parts[0], Part::query_norm), 2);
    Tensor key = as_heads(parts[1], Part::key_norm), value = as_heads(parts[2]), offset;
    if (inputs_.cached) {
      key = inputs_.cached(message("keys.", layer_), key);
      value = inputs_.cached(message("values.", layer_), value);
      offset = sizes(graph_, {key.dim(2) - query.dim(2)});
    }
    Tensor mixed = attention(query, key, value, inputs_.mask, offset, {},
                             {.causal = true,
                              .scale = layer.scale,
                              .softcap = model_.score_cap,
                              .left_window = layer.window - 1});
    mixed = reshape(transpose(mixed, {0, 2, 1, 3}), {x.dim(0), query.dim(2), query_size});
    return linear(mixed, Part::attention_output, model_.width);
  }

  Tensor mlp(const Tensor &x) {
    SourceLocScope source_loc(graph_, {message("layer ", layer_), "MLP"});
    if (structure_.is_classic)
      return linear(activated(linear(x, Part::up, model_.hidden), model_.activation), Part::down,
                    model_.width);
    std::vector<Tensor> parts =
        projections(x, Part::gate_up, {{Part::gate, model_.hidden}, {Part::up, model_.hidden}});
    return linear(activated(parts[0], model_.activation) * parts[1], Part::down, model_.width);
  }

  Tensor head(const Tensor &x) {
    SourceLocScope source_loc = at(Part::head, "Linear");
    bool is_tied = model_.is_tied && !model_.tensors.contains(name_of(Part::head) + ".weight");
    Tensor matrix =
        weight(is_tied ? Part::embedding : Part::head, {model_.vocabulary, model_.width});
    Tensor y = with_bias(matmul(x, transpose_matrices(matrix)), Part::head);
    return model_.logit_cap > 0 ? tanh(y / model_.logit_cap) * model_.logit_cap : y;
  }

  const Model &model_;
  const Structure &structure_;
  const Graph &graph_;
  const TransformerInputs &inputs_;
  std::map<std::string, Tensor> weights_;
  std::vector<Rotation> rotations_;
  int64_t layer_ = 0;
};

} // namespace

Tensor transformer_logits(const Model &model, const Graph &graph, const TransformerInputs &inputs) {
  return Transformer(model, graph, inputs).logits();
}

} // namespace sartor::decoder
