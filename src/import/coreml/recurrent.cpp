#include "import/coreml/rules.h"

#include "graph/ops/gate_activation.h"

namespace sartor::coreml {
namespace {

/// The activation's name in Sartor's recurrent ops. Activations with parameters get the usual
/// values.
std::string activation(Call &n, Call::Name name, std::string_view fallback) {
  std::string given = n.choice(name, {fallback, fallback == "tanh" ? "sigmoid" : "tanh", "relu",
                                      "linear", "scaled_tanh", "hard_sigmoid", "sigmoid_hard"});
  if (given == "linear") return "affine(1, 0) ";
  if (given == "scaled_tanh") return "tanh ";
  return given.find("hard") == std::string::npos ? given + " " : "hard_sigmoid(0.2, 0.5) ";
}

/// What RNN, GRU and LSTM have in common, in the layout of Sartor's ops.
class Recurrence {
public:
  explicit Recurrence(Call &n)
      : x(n.input()), direction(n.choice("direction", {"forward", "reverse", "bidirectional"})),
        directions(direction == "bidirectional" ? 2 : 1), n_(n) {
    if (x.rank() != 3) fail("x must have rank 3, got ", x.type());
  }

  /// With a first axis for the directions, and its gates in the given order.
  Tensor parameter(const std::string &name, const Ints &gates) const {
    Tensor forward = n_.optional_input(name), backward = n_.optional_input(name + "_back");
    if (!forward && (!backward || directions == 1)) return {};
    Tensors both = sublist(Tensors{forward, backward}, 0, directions);
    for (Tensor &one : both) {
      if (!one && name.starts_with("weight"))
        fail("expected ", name, " for both directions, got one");
      if (!one) one = broadcast_to(scalar_like(x, 0), (forward ? forward : backward).shape());
      if (gates.size() > 1) one = concatenate(permute(split(one, std::ssize(gates)), gates));
    }
    return stack(both);
  }

  Tensor state(Call::Name name) const {
    Tensor given = n_.input(name);
    return transpose(reshape(given, {given.dim(0), directions, -1}), {1, 0, 2});
  }

  /// From each step's hidden state and the last states.
  Tensors outputs(Tensors results) const {
    for (Tensor &result : results) {
      Ints order = axis_range(0, result.rank());
      std::swap(order.end()[-3], order.end()[-2]);
      result = flatten(transpose(result, order), -2, -1);
    }
    // A reverse-only layer returns its steps in processing order, unlike the reverse half of a
    // bidirectional layer.
    if (direction == "reverse") results[0] = flip(results[0], 0);
    if (!n_.flag("output_sequence")) results[0] = expand_dims(results[1], 0);
    return results;
  }

  Tensor x;
  std::string direction;
  int64_t directions;

private:
  Call &n_;
};

Results plain(Call &n) {
  Recurrence r(n);
  std::array p{r.parameter("weight_ih", {0}), r.parameter("weight_hh", {0}),
               r.parameter("bias", {0}), r.state("initial_h")};
  return r.outputs(
      rnn(r.x, p[0], p[1], p[2], p[3], {}, {}, {r.direction, activation(n, "activation", "tanh")}));
}

Results gated(Call &n) {
  const Ints gates{2, 0, 1}; // Core ML has reset, candidate, update.
  Recurrence r(n);
  std::array p{r.parameter("weight_ih", gates), r.parameter("weight_hh", gates),
               r.parameter("input_bias", gates), r.parameter("bias", gates), r.state("initial_h")};
  std::string activations = activation(n, "recurrent_activation", "sigmoid");
  activations += activation(n, "activation", "tanh");
  return r.outputs(gru(r.x, p[0], p[1], p[2], p[3], p[4], {}, {},
                       {r.direction, activations, 0, n.flag("reset_after")}));
}

struct LstmParameters {
  Tensor weights, recurrent_weights, bias, peepholes, hidden, cell;
};

/// One direction of an LSTM that clips its cell state. Sartor's `lstm` clips the gate inputs
/// instead.
Tensors clipped_lstm(const Tensor &x, const LstmParameters &p, const std::string &activations,
                     double limit) {
  std::vector<GateActivation> apply = parse_activations(activations);
  Tensor inputs = gemm(x, p.weights, p.bias, {.transpose_b = true});
  Tensors peepholes = p.peepholes ? split(p.peepholes, 3) : Tensors();
  Tensors results =
      scan_steps(x.dim(0), {p.hidden, p.cell}, [&](const Tensor &step, const Tensors &now) {
        Tensor current = take(inputs, step, 0);
        Tensors sums =
            split(gemm(now[0], p.recurrent_weights, current, {.transpose_b = true}), 4, 1);
        auto gate = [&](size_t i, const Tensor &cell) {
          return apply[0](p.peepholes ? sums[i] + peepholes[i] * cell : sums[i]);
        };
        Tensor kept = gate(2, now[1]) * now[1];
        Tensor share = gate(0, now[1]);
        Tensor cell = clip(kept + share * apply[1](sums[3]), -limit, limit);
        Tensor shown = gate(1, cell);
        Tensor hidden = shown * apply[2](cell);
        return Tensors{hidden, cell, hidden};
      });
  return {results[2], results[0], results[1]};
}

Tensors clipped_directions(const Recurrence &r, const LstmParameters &all,
                           const std::string &activations, double limit) {
  std::array<Tensors, 3> results;
  for (int64_t i = 0; i < r.directions; ++i) {
    auto own = [&](const Tensor &both) { return both ? take(both, i, 0) : both; };
    auto in_order = [&](const Tensor &x) {
      return i == 1 || r.direction == "reverse" ? flip(x, 0) : x;
    };
    LstmParameters p{own(all.weights), own(all.recurrent_weights),
                     own(all.bias),    own(all.peepholes),
                     own(all.hidden),  own(all.cell)};
    Tensors one = clipped_lstm(in_order(r.x), p, activations, limit);
    one[0] = in_order(one[0]);
    for (size_t k = 0; k < results.size(); ++k) results[k].push_back(one[k]);
  }
  return {stack(results[0], 1), stack(results[1]), stack(results[2])};
}

Results long_short_term(Call &n) {
  const Ints gates{0, 2, 1, 3}; // Core ML has input, forget, output, candidate.
  Recurrence r(n);
  LstmParameters p{r.parameter("weight_ih", gates),
                   r.parameter("weight_hh", gates),
                   r.parameter("bias", gates),
                   r.parameter("peephole", {0, 2, 1}),
                   r.state("initial_h"),
                   r.state("initial_c")};
  if (!p.weights || !p.recurrent_weights) fail("expected weight_ih and weight_hh, got none");
  std::string activations = activation(n, "recurrent_activation", "sigmoid");
  activations += activation(n, "cell_activation", "tanh");
  activations += activation(n, "activation", "tanh");
  if (n.has("clip")) return r.outputs(clipped_directions(r, p, activations, n.real("clip")));
  return r.outputs(lstm(r.x, p.weights, p.recurrent_weights, p.bias, p.peepholes, p.hidden, p.cell,
                        {}, {}, {r.direction, activations}));
}

} // namespace

std::vector<Rule> recurrent_rules() {
  return {
      {"gru", 15, gated},
      {"lstm", 15, long_short_term},
      {"rnn", 15, plain},
  };
}

} // namespace sartor::coreml
