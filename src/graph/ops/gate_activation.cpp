#include "graph/ops/gate_activation.h"

#include "graph/rules.h"

#include <charconv>

namespace sartor {
namespace {

using Parameters = std::vector<double>;

struct Kind {
  std::string_view name;
  int parameters;
  Tensor (*apply)(const Tensor &, const Parameters &);
};

template <Tensor (*op)(const Operand &)>
Tensor plain(const Tensor &x, const Parameters &) {
  return op(x);
}

constexpr auto kinds = std::to_array<Kind>({
    {"relu", 0, plain<relu>},
    {"tanh", 0, plain<tanh>},
    {"sigmoid", 0, plain<sigmoid>},
    {"softsign", 0, plain<softsign>},
    {"softplus", 0, plain<softplus>},
    {"elu", 1, [](const Tensor &x, const Parameters &p) { return elu(x, p[0]); }},
    {"leaky_relu", 1, [](const Tensor &x, const Parameters &p) { return leaky_relu(x, p[0]); }},
    {"thresholded_relu", 1,
     [](const Tensor &x, const Parameters &p) { return where(greater(x, p[0]), x, 0); }},
    {"affine", 2, [](const Tensor &x, const Parameters &p) { return x * p[0] + p[1]; }},
    {"scaled_tanh", 2, [](const Tensor &x, const Parameters &p) { return tanh(x * p[1]) * p[0]; }},
    {"hard_sigmoid", 2,
     [](const Tensor &x, const Parameters &p) { return hard_sigmoid(x, p[0], p[1]); }},
});

/// Removes the first word from `text`. Empty at the end.
std::string_view take_word(std::string_view &text) {
  constexpr std::string_view separators = " ,()";
  text.remove_prefix(std::min(text.find_first_not_of(separators), text.size()));
  std::string_view word = text.substr(0, text.find_first_of(separators));
  text.remove_prefix(word.size());
  return word;
}

const Kind &find_kind(std::string_view name) {
  std::vector<std::string_view> names;
  for (const Kind &kind : kinds) {
    if (kind.name == name) return kind;
    names.push_back(kind.name);
  }
  fail("an activation must be one of ", join(names), ", got ", quote(name));
}

} // namespace

Tensor GateActivation::operator()(const Tensor &x) const {
  return find_kind(name).apply(x, parameters);
}

std::vector<GateActivation> parse_activations(std::string_view text) {
  std::vector<GateActivation> activations;
  for (std::string_view name = take_word(text); !name.empty(); name = take_word(text)) {
    const Kind &kind = find_kind(name);
    Parameters parameters(kind.parameters);
    for (double &parameter : parameters) {
      std::string_view word = take_word(text);
      auto [end, error] = std::from_chars(word.begin(), word.end(), parameter);
      if (error != std::errc() || end != word.end())
        fail(name, " must be followed by ", kind.parameters, " numbers, got ", quote(word));
    }
    activations.push_back({kind.name, parameters});
  }
  return activations;
}

std::vector<Tensor> LstmUpdate::operator()(const std::function<Tensor(int64_t)> &gates,
                                           const Tensor &cell) const {
  auto limited = [&](const Tensor &x) { return limit > 0 ? clip(x, -limit, limit) : x; };
  auto gate = [&](int64_t index, const Tensor &state) {
    Tensor x = gates(index);
    return activations[0](limited(peepholes.empty() ? x : x + peepholes[index] * state));
  };
  Tensor input = gate(0, cell);
  Tensor kept = (coupled ? 1 - input : gate(2, cell)) * cell;
  Tensor next = kept + input * activations[1](limited(gates(3)));
  Tensor output = gate(1, next);
  return {output * activations[2](next), next};
}

} // namespace sartor
