// Recurrent layers and cells.
#include "import/torch/rules.h"

#include "import/common/indexing.h"

namespace sartor::torch {
namespace {

enum class CellKind : uint8_t { relu, tanh, gru, lstm };

/// The parameters of one layer in one direction, with PyTorch's order of gates.
struct CellWeights {
  Tensor input, recurrent, input_bias = {}, recurrent_bias = {};
  /// Only an LSTM may have it.
  Tensor projection = {};
};

/// PyTorch's gates are reset, update and candidate, or input, forget, candidate and output.
Tensor in_gate_order(const Tensor &rows, CellKind kind) {
  if (!rows || (kind != CellKind::gru && kind != CellKind::lstm)) return rows;
  Ints order = kind == CellKind::gru ? Ints{1, 0, 2} : Ints{0, 3, 1, 2};
  return concatenate(permute(split(rows, std::ssize(order)), order));
}

Tensor total_bias(const Tensor &a, const Tensor &b) { return a && b ? a + b : a ? a : b; }

/// The operands of Sartor's cells. Only a GRU needs its two biases apart.
CellWeights cell_operands(const CellWeights &w, CellKind kind) {
  bool is_gru = kind == CellKind::gru;
  return {in_gate_order(w.input, kind), in_gate_order(w.recurrent, kind),
          in_gate_order(is_gru ? w.input_bias : total_bias(w.input_bias, w.recurrent_bias), kind),
          is_gru ? in_gate_order(w.recurrent_bias, kind) : Tensor()};
}

const char *plain_activation(CellKind kind) { return kind == CellKind::relu ? "relu" : "tanh"; }

/// The hidden state, and for an LSTM the cell state.
Tensors initial_states(Call &n, CellKind kind) {
  Tensors states = kind == CellKind::lstm ? n.inputs("hx") : Tensors{n.input("hx")};
  if (kind == CellKind::lstm && states.size() != 2)
    fail("hx must have 2 tensors, got ", states.size());
  return states;
}

template <CellKind Kind>
Results import_cell(Call &n) {
  Tensor x = n.input("input");
  Tensors states = initial_states(n, Kind);
  CellWeights w = cell_operands(
      {n.input("w_ih"), n.input("w_hh"), n.optional_input("b_ih"), n.optional_input("b_hh")}, Kind);
  if (Kind == CellKind::lstm)
    return lstm_cell(x, states[0], states[1], w.input, w.recurrent, w.input_bias);
  if (Kind == CellKind::gru)
    return gru_cell(x, states[0], w.input, w.recurrent, w.input_bias, w.recurrent_bias,
                    {.reset_after = true});
  return rnn_cell(x, states[0], w.input, w.recurrent, w.input_bias, {plain_activation(Kind)});
}

/// An LSTM that projects each hidden state, in one direction. Gives what `lstm` does.
Tensors projected_lstm(const Tensor &x, const CellWeights &w, Tensors states, bool is_reversed) {
  Tensor bias = total_bias(w.input_bias, w.recurrent_bias);
  Tensor inputs = gemm(is_reversed ? flip(x, 0) : x, w.input, bias, {.transpose_b = true});
  for (Tensor &state : states) state = squeeze(state, 0);
  Tensors results = scan_steps(x.dim(0), states, [&](const Tensor &step, const Tensors &carried) {
    Tensor sums = gemm(carried[0], w.recurrent, take(inputs, step, 0), {.transpose_b = true});
    Tensors gates = split(sums, 4, 1);
    for (size_t i = 0; i < 4; ++i) gates[i] = i == 2 ? tanh(gates[i]) : sigmoid(gates[i]);
    Tensor kept = gates[1] * carried[1], cell = kept + gates[0] * gates[2];
    Tensor hidden = gemm(gates[3] * tanh(cell), w.projection, {}, {.transpose_b = true});
    return Tensors{hidden, cell, hidden};
  });
  return {expand_dims(is_reversed ? flip(results[2], 0) : results[2], 1),
          expand_dims(results[0], 0), expand_dims(results[1], 0)};
}

/// Joins the entries of the same index, along `axis` for the first and axis 0 for the others.
Tensors joined_results(const std::vector<Tensors> &lists, int64_t axis) {
  Tensors results;
  for (size_t i = 0; i < lists[0].size(); ++i) {
    Tensors parts;
    for (const Tensors &list : lists) parts.push_back(list[i]);
    results.push_back(parts[0] ? concatenate(parts, i == 0 ? axis : 0) : Tensor());
  }
  return results;
}

/// One layer over [steps, batch, inputs], with weights and states for each direction. Gives
/// [steps, directions, batch, units] and the last states.
Tensors recurrent_layer(CellKind kind, const Tensor &x, const std::vector<CellWeights> &weights,
                        const Tensors &states, const std::string &direction) {
  std::vector<Tensors> each;
  for (int64_t i = 0; i < std::ssize(weights); ++i) {
    if (weights[i].projection) {
      Tensors own{slice(states[0], {i}, {i + 1}), slice(states[1], {i}, {i + 1})};
      each.push_back(projected_lstm(x, weights[i], own, i == 1));
      continue;
    }
    CellWeights w = cell_operands(weights[i], kind);
    each.push_back({w.input, w.recurrent, w.input_bias, w.recurrent_bias});
    for (Tensor &operand : each.back())
      if (operand) operand = expand_dims(operand, 0);
  }
  if (weights[0].projection) return joined_results(each, 1);
  Tensors w = joined_results(each, 0);
  if (kind == CellKind::lstm)
    return lstm(x, w[0], w[1], w[2], {}, states[0], states[1], {}, {}, {direction});
  if (kind == CellKind::gru)
    return gru(x, w[0], w[1], w[2], w[3], states[0], {}, {},
               {.direction = direction, .reset_after = true});
  return rnn(x, w[0], w[1], w[2], states[0], {}, {}, {direction, plain_activation(kind)});
}

/// For each layer and within it each direction.
std::vector<CellWeights> layer_weights(Call &n, CellKind kind, int64_t count) {
  Tensors params = n.inputs("params");
  bool has_biases = n.flag("has_biases");
  int64_t plain = has_biases ? 4 : 2, given = std::ssize(params);
  bool projects = kind == CellKind::lstm && given > plain * count;
  int64_t each = plain + (projects ? 1 : 0);
  if (count < 1 || given != each * count)
    fail("params must have ", each * count, " tensors, got ", given);
  std::vector<CellWeights> weights;
  for (auto p = params.begin(); p != params.end(); p += each)
    weights.push_back({p[0], p[1], has_biases ? p[2] : Tensor(), has_biases ? p[3] : Tensor(),
                       projects ? p[plain] : Tensor()});
  return weights;
}

template <CellKind Kind>
Results import_layers(Call &n) {
  if (n.has("batch_sizes")) fail("expected a padded batch, got a packed sequence");
  int64_t layers = n.integer("num_layers"), directions = n.flag("bidirectional") ? 2 : 1;
  std::vector<CellWeights> weights = layer_weights(n, Kind, layers * directions);
  double rate = n.real("dropout");
  bool drops = n.flag("train") && rate > 0;
  Ints time_first = n.flag("batch_first") ? Ints{1, 0, 2} : Ints{0, 1, 2};
  Tensor x = transpose(n.input("input"), time_first);
  std::vector<Tensors> last_states;
  for (int64_t first = 0; first < std::ssize(weights); first += directions) {
    if (drops && first > 0) x = dropout(n.random_state(), x, rate)[0];
    Tensors states = initial_states(n, Kind);
    for (Tensor &state : states) state = slice(state, {first}, {first + directions});
    Tensors results = recurrent_layer(Kind, x, sublist(weights, first, first + directions), states,
                                      directions == 2 ? "bidirectional" : "forward");
    x = flatten(transpose(results[0], {0, 2, 1, 3}), 2);
    last_states.push_back(sublist(results, 1, std::ssize(results)));
  }
  x = transpose(x, time_first);
  return joined(Tensors{x}, joined_results(last_states, 0));
}

/// One direction of one layer of an LSTM. Its data has time first, whatever `batch_first` says.
Results import_mkldnn_rnn_layer(Call &n) {
  constexpr int64_t lstm_mode = 2;
  if (n.integer("mode") != lstm_mode) fail("mode must be 2, an LSTM, got ", n.integer("mode"));
  n.ignore({"batch_sizes", "hidden_size", "num_layers", "bidirectional", "batch_first", "train"});
  CellWeights w{n.input("weight0"), n.input("weight1"), n.input("weight2"), n.input("weight3")};
  if (!n.flag("has_biases")) w = {w.input, w.recurrent};
  Tensor x = n.input("input"), hidden = n.input("hx_");
  Shape state{1, x.dim(1), hidden.dim(-1)};
  Tensors results = recurrent_layer(CellKind::lstm, x, {w},
                                    {reshape(hidden, state), reshape(n.input("cx_"), state)},
                                    n.flag("reverse") ? "reverse" : "forward");
  // The last result is oneDNN's workspace.
  return Tensors{squeeze(results[0], 1), reshape(results[1], hidden.shape()),
                 reshape(results[2], hidden.shape()),
                 n.needs(3) ? filled_as(x, n.declared_shape(3)) : Tensor()};
}

} // namespace

std::vector<Rule> recurrent_rules() {
  return {
      {"aten.gru", import_layers<CellKind::gru>},
      {"aten.gru_cell", import_cell<CellKind::gru>},
      {"aten.lstm", import_layers<CellKind::lstm>},
      {"aten.lstm_cell", import_cell<CellKind::lstm>},
      {"aten.mkldnn_rnn_layer", import_mkldnn_rnn_layer},
      {"aten.rnn_relu", import_layers<CellKind::relu>},
      {"aten.rnn_relu_cell", import_cell<CellKind::relu>},
      {"aten.rnn_tanh", import_layers<CellKind::tanh>},
      {"aten.rnn_tanh_cell", import_cell<CellKind::tanh>},
  };
}

} // namespace sartor::torch
