#include "import/onnx/ops/recurrent.h"

namespace sartor::onnx {
namespace {

struct Activation {
  std::string_view onnx_name, name;
  /// The defaults of alpha and beta, for as many of them as the activation takes.
  std::vector<double> defaults = {};
};

const Activation &find_activation(const std::string &name) {
  static const std::vector<Activation> table{{"Relu", "relu"},
                                             {"Tanh", "tanh"},
                                             {"Sigmoid", "sigmoid"},
                                             {"Softsign", "softsign"},
                                             {"Softplus", "softplus"},
                                             {"Elu", "elu", {1}},
                                             {"LeakyRelu", "leaky_relu", {0.01}},
                                             {"ThresholdedRelu", "thresholded_relu", {1}},
                                             {"Affine", "affine", {1, 0}},
                                             {"ScaledTanh", "scaled_tanh", {1, 1}},
                                             {"HardSigmoid", "hard_sigmoid", {0.2, 0.5}}};
  auto lower = [](unsigned char letter) { return std::tolower(letter); }; // Exporters vary.
  std::vector<std::string_view> names;
  for (const Activation &activation : table) {
    if (std::ranges::equal(name, activation.onnx_name, {}, lower, lower)) return activation;
    names.push_back(activation.onnx_name);
  }
  fail("an activation must be one of ", join(names), ", got ", quote(name));
}

std::vector<double> reals(Node &n, std::string_view name) {
  return n.has(name) ? n.attribute<std::vector<double>>(name) : std::vector<double>{};
}

/// The first `count` activations, each with the next alpha and beta if it takes them.
std::string read_activations(Node &n, const std::string &fallback, size_t count) {
  std::array values{reals(n, "activation_alpha"), reals(n, "activation_beta")};
  if (!n.has("activations")) return fallback;
  auto names = n.attribute<std::vector<std::string>>("activations");
  // A plain RNN's default lists two, whatever its direction.
  if (count == 1 && names.size() == 2) names.pop_back();
  if (names.size() != count) fail("expected ", count, " activations, got ", names.size());
  std::array<size_t, 2> used{};
  std::string text;
  for (const std::string &name : names) {
    const Activation &activation = find_activation(name);
    std::vector<double> parameters = activation.defaults;
    for (size_t i = 0; i < parameters.size(); ++i)
      if (used[i] < values[i].size()) parameters[i] = values[i][used[i]++];
    text += message(activation.name, parameters.empty() ? "" : message("(", join(parameters), ")"),
                    " ");
  }
  return text;
}

Tensor swap_first_axes(const Tensor &x) {
  if (x.rank() != 3) fail("expected rank 3 for the input and the states, got ", x.type());
  return transpose(x, {1, 0, 2});
}

void require_within(Node &n, const Tensor &lengths, const Dim &steps) {
  if (!is_integer(lengths.dtype())) fail("sequence_lens must hold integers, got ", lengths.type());
  auto as_size = [](const Tensor &length) { return bind_sizes(reshape(length, {1}), true)[0]; };
  Dim shortest = as_size(minimum(min(lengths), 0));
  Dim longest = as_size(maximum(max(lengths), 0));
  n.require({Relation::at_most, 0, shortest, "sequence_lens must be {} or more, got {}"});
  n.require({Relation::at_most, longest, steps, "sequence_lens ({}) must fit the steps ({})"});
}

Results plain_recurrence(Node &n) {
  Recurrence r(n);
  Tensor hidden = r.state(5);
  return r.outputs(rnn(r.x, r.weights, r.recurrent_weights, r.bias(), hidden, r.lengths, {},
                       r.options<RnnOptions>(1)));
}

Results gated_recurrence(Node &n) {
  Recurrence r(n);
  auto options = r.options<GruOptions>(2);
  options.reset_after = n.flag("linear_before_reset");
  return r.outputs(gru(r.x, r.weights, r.recurrent_weights, r.input_bias, r.recurrent_bias,
                       r.state(5), r.lengths, {}, options));
}

Results long_short_term_memory(Node &n) {
  Recurrence r(n);
  LstmOptions options = r.lstm_options();
  Tensor hidden = r.state(5);
  Tensor cell = r.state(6);
  return r.outputs(lstm(r.x, r.weights, r.recurrent_weights, r.bias(), n.optional_input(7), hidden,
                        cell, r.lengths, {}, options));
}

} // namespace

Recurrence::Recurrence(Node &n, int64_t units_axis) : n_(n), layout_(n.integer("layout", 0)) {
  if (layout_ != 0 && layout_ != 1) fail("layout must be 0 or 1, got ", layout_);
  x = steps_first(n.input(0));
  if (x.rank() != 3) fail("X must have rank 3, got ", x.type());
  weights = n.input(1);
  recurrent_weights = n.input(2);
  if (n.has("hidden_size"))
    n.require({Relation::equal, recurrent_weights.dim(units_axis),
               n.attribute<int64_t>("hidden_size"), "hidden_size must be {}, as in R, got {}"});
  if (Tensor both = n.optional_input(3)) {
    std::vector<Tensor> halves = in_context("B", [&] { return split(both, 2, 1); });
    input_bias = halves[0];
    recurrent_bias = halves[1];
  }
  lengths = n.optional_input(4);
  if (lengths) require_within(n, lengths, x.dim(0));
}

template <typename Options>
Options Recurrence::options(size_t activations) const {
  Options result;
  result.direction = n_.text("direction", "forward");
  size_t directions = result.direction == "bidirectional" ? 2 : 1;
  result.activations = read_activations(n_, result.activations, activations * directions);
  result.clip = n_.real("clip", 0);
  if (n_.has("clip") && result.clip <= 0) fail("clip must be above 0, got ", result.clip);
  return result;
}

LstmOptions Recurrence::lstm_options() const {
  auto result = options<LstmOptions>(3);
  result.coupled = n_.flag("input_forget");
  return result;
}

Results Recurrence::outputs(std::vector<Tensor> results) const {
  if (layout_ == 1) results[0] = transpose(results[0], {2, 0, 1, 3});
  for (Tensor &last : results | std::views::drop(1)) {
    // The spec is silent on an empty sequence, for which ONNX Runtime gives zeros.
    if (lengths) last = reshape(where(expand_dims(equal(lengths, 0), 1), 0, last), last.shape());
    last = steps_first(last);
  }
  return results;
}

Tensor Recurrence::steps_first(const Tensor &tensor) const {
  return tensor && layout_ == 1 ? swap_first_axes(tensor) : tensor;
}

std::vector<Rule> recurrent_rules() {
  return {
      {"GRU", 7, gated_recurrence},
      {"LSTM", 7, long_short_term_memory},
      {"RNN", 7, plain_recurrence},
  };
}

} // namespace sartor::onnx
