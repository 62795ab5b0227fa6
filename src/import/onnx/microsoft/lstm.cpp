// LSTMs whose matmuls are quantised, or whose input includes attention over a memory.
#include "import/onnx/microsoft/rules.h"

#include "graph/ops/gate_activation.h"
#include "import/common/indexing.h"
#include "import/onnx/ops/recurrent.h"

namespace sartor::onnx::microsoft {
namespace {

/// The matmuls of one direction.
struct GateInputs {
  /// The input's contribution to the gates, as [steps, batch, 4 * units].
  Tensor projected;
  /// The contribution of the previous hidden state, which is 0 for a sequence that has ended. At
  /// the first step, `is_first` is true.
  std::function<Tensor(const Tensor &hidden, const Tensor &is_first)> recurrent;
};

/// `x` has its steps in the order in which the direction takes them.
using GateInputsOf = std::function<GateInputs(const Tensor &x, int64_t direction)>;

class LstmLoop {
public:
  LstmLoop(Node &n, const Recurrence &inputs, int64_t units)
      : n_(n), inputs_(inputs), options_(inputs.lstm_options()),
        state_shape_{inputs.x.dim(1), units},
        directions_(options_.direction == "bidirectional" ? 2 : 1),
        lengths_(inputs.lengths ? astype(inputs.lengths, DType::int64) : Tensor()) {
    expect_choice("direction", options_.direction, {"forward", "reverse", "bidirectional"});
    for (const Tensor &weights : {inputs.weights, inputs.recurrent_weights}) {
      expect_rank("each of W and R", weights, 3);
      n.require({Relation::equal, directions_, weights.dim(0),
                 "expected weights for {} directions, got {}"});
    }
  }

  Results run(const GateInputsOf &gate_inputs) const {
    std::array<Tensors, 3> parts;
    for (int64_t direction = 0; direction < directions_; ++direction) {
      bool is_reversed = direction == 1 || options_.direction == "reverse";
      GateInputs gates = gate_inputs(is_reversed ? reversed(inputs_.x) : inputs_.x, direction);
      Tensors results = run_direction(gates, direction);
      parts[0].push_back(is_reversed ? reversed(results[3]) : results[3]);
      parts[1].push_back(results[0]);
      parts[2].push_back(results[1]);
    }
    return inputs_.outputs({stack(parts[0], 1), stack(parts[1]), stack(parts[2])});
  }

private:
  Tensor reversed(const Tensor &x) const {
    return lengths_ ? reverse_each(n_.known_values(), x, lengths_, 0, 1) : flip(x, 0);
  }

  /// This direction's part of an optional tensor, which must have `shape`.
  Tensor part_of(std::string_view name, const Tensor &x, const Shape &shape,
                 int64_t direction) const {
    if (!x) return {};
    Shape whole = joined(Shape{directions_}, shape);
    return entry_of(in_context(name, [&] { return conform_to(ensure_shape(x, whole), whole); }),
                    direction);
  }

  LstmUpdate update_of(int64_t direction) const {
    LstmUpdate update{parse_activations(options_.activations), {}, options_.clip, options_.coupled};
    if (direction == 1 && update.activations.size() > 3)
      update.activations = sublist(update.activations, 3, 6);
    if (Tensor peepholes = part_of("P", n_.optional_input(7), {3 * state_shape_[1]}, direction))
      update.peepholes = split(peepholes, 3);
    return update;
  }

  /// The last hidden state, cell state and output, and then the outputs of all steps.
  Tensors run_direction(const GateInputs &gates, int64_t direction) const {
    Tensor projected = gates.projected,
           zeros = broadcast_to(scalar_like(projected, 0), state_shape_);
    n_.require(
        {Relation::equal, 4 * state_shape_[1], projected.dim(2), "W must have {} gates, got {}"});
    if (Tensor bias = part_of("B", inputs_.bias(), {projected.dim(2)}, direction))
      projected = projected + bias;
    Tensor hidden = part_of("initial_h", inputs_.state(5), state_shape_, direction);
    Tensor cell = part_of("initial_c", inputs_.state(6), state_shape_, direction);
    if (!hidden) hidden = zeros;
    LstmUpdate update = update_of(direction);
    auto body = [&](const Tensor &step, const Tensors &states) {
      Tensor recurrent = gates.recurrent(states[2], equal(step, 0));
      Tensors sums = split(recurrent + take(projected, step, 0), 4, 1);
      Tensors next = update([&](int64_t index) { return sums[index]; }, states[1]);
      if (!lengths_) return Tensors{next[0], next[1], next[0], next[0]};
      Tensor is_active = expand_dims(less(step, lengths_), 1),
             output = where(is_active, next[0], 0);
      return Tensors{where(is_active, next[0], states[0]), where(is_active, next[1], states[1]),
                     output, output};
    };
    return scan_steps(projected.dim(0), {hidden, cell ? cell : zeros, hidden}, body);
  }

  Node &n_;
  const Recurrence &inputs_;
  LstmOptions options_;
  Shape state_shape_;
  int64_t directions_;
  Tensor lengths_;
};

/// 8-bit weights [K, N], with a scale and a zero point for all of them or for each column.
struct QuantizedMatrix {
  QuantizedMatrix(Node &n, size_t weights, size_t scales, int64_t direction)
      : quantized(entry_of(n.input(weights), direction)),
        scale(entry_of(n.input(scales), direction)),
        zero_point(entry_of(n.input(scales + 1), direction)) {}

  /// `x` is quantised over its whole range.
  Tensor times(const Tensor &x) const {
    Tensors rows = dynamic_quantize(x);
    Tensor sums = astype(integer_matmul(rows[0], quantized, rows[2], zero_point), DType::float32);
    return sums * (rows[1] * scale);
  }

  Tensor quantized, scale, zero_point;
};

Results quantized_lstm(Node &n) {
  Recurrence inputs(n, 1);
  LstmLoop loop(n, inputs, n.assume(inputs.recurrent_weights.dim(1)));
  return loop.run([&](Tensor x, int64_t direction) {
    // Steps that no sequence reaches do not count towards the input's range.
    if (inputs.lengths) {
      Tensor longest = astype(max(inputs.lengths), DType::int64);
      x = where(less(positions_along(x, 0), longest), x, 0);
    }
    Tensor projected = QuantizedMatrix(n, 1, 8, direction).times(x);
    QuantizedMatrix recurrent(n, 2, 10, direction);
    return GateInputs{
        projected, [=](const Tensor &hidden, const Tensor &) { return recurrent.times(hidden); }};
  });
}

/// Bahdanau attention of a hidden state over the memory, as in TensorFlow's AttentionWrapper.
class MemoryAttention {
public:
  MemoryAttention(Node &n, int64_t direction)
      : memory_(n.input(11)), query_weights_(entry_of(n.input(8), direction)),
        score_weights_(entry_of(n.input(10), direction)) {
    expect_rank("M", memory_, 3);
    keys_ = matmul(memory_, entry_of(n.input(9), direction));
    if (Tensor lengths = n.optional_input(12)) {
      Tensor steps = iota(n.graph, memory_.dim(1));
      is_seen_ = less(steps, expand_dims(astype(lengths, DType::int64), 1));
    }
    if (Tensor weights = n.optional_input(13)) output_weights_ = entry_of(weights, direction);
  }

  Tensor operator()(const Tensor &hidden) const {
    Tensor query = expand_dims(matmul(hidden, query_weights_), 1);
    Tensor scores = sum(tanh(keys_ + query) * score_weights_, 2);
    if (is_seen_) scores = where(is_seen_, scores, -infinity);
    Tensor context = squeeze(matmul(expand_dims(softmax(scores, 1), 1), memory_), 1);
    return output_weights_ ? matmul(concatenate({hidden, context}, 1), output_weights_) : context;
  }

private:
  Tensor memory_, query_weights_, score_weights_, keys_, is_seen_, output_weights_;
};

/// W has columns for the input, and then for the last step's attention, which starts at 0.
Results attention_lstm(Node &n) {
  Recurrence inputs(n);
  LstmLoop loop(n, inputs, n.assume(inputs.recurrent_weights.dim(-1)));
  return loop.run([&](const Tensor &x, int64_t direction) {
    Tensor all = entry_of(inputs.weights, direction);
    Dim width = n.assume(x.dim(2));
    Tensors weights = split(all, 0, 1, {width, all.dim(1) - width});
    Tensor recurrent = transpose(entry_of(inputs.recurrent_weights, direction));
    MemoryAttention attend(n, direction);
    return GateInputs{matmul(x, transpose(weights[0])),
                      [=](const Tensor &hidden, const Tensor &is_first) {
                        Tensor attention = where(is_first, 0, attend(hidden));
                        Tensor own = matmul(hidden, recurrent);
                        return own + matmul(attention, transpose(weights[1]));
                      }};
  });
}

} // namespace

std::vector<Rule> lstm_rules() {
  return {
      {"com.microsoft.AttnLSTM", 1, attention_lstm},
      {"com.microsoft.DynamicQuantizeLSTM", 1, quantized_lstm},
  };
}

} // namespace sartor::onnx::microsoft
