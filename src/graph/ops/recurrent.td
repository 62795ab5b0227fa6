// `weights` apply to x and `recurrent_weights` to the hidden state, with the gates along the rows.

class Cell<string mnemonic, string summary_, string options_> : GraphOp<mnemonic, [Composite]> {
  let summary = summary_;
  let options = options_;
}

defvar GateWeights = (ins Floats:$weights, Floats:$recurrent_weights, Maybe<Floats>:$bias);

class GateRules<string activations_> {
  dag attributes = (ins Default<Text, "\"" # activations_ # "\"">:$activations,
                    Default<Real, "0.0">:$clip);
}
defvar RnnRules = GateRules<"tanh">.attributes;
defvar GruRules = !con(GateRules<"sigmoid tanh">.attributes,
                       (ins Default<Flag, "false">:$reset_after));
defvar LstmRules = !con(GateRules<"sigmoid tanh tanh">.attributes,
                        (ins Default<Flag, "false">:$coupled));

def RnnCell : Cell<"rnn_cell", "The next hidden state, f(x @ weights.T + hidden @ recurrent_weights.T "
                   "+ bias), from [batch, inputs] and [batch, units].", "RnnCellOptions"> {
  let description = [{
    `activations` names f: relu, tanh, sigmoid, softsign, softplus, elu(alpha), leaky_relu(alpha),
    thresholded_relu(alpha), affine(alpha, beta), scaled_tanh(alpha, beta) or
    hard_sigmoid(alpha, beta). A `clip` above 0 limits what each gate takes to that magnitude.
  }];
  let arguments = !con((ins Floats:$x, Floats:$hidden), GateWeights, RnnRules);
}

def GruCell : Cell<"gru_cell", "Like `rnn_cell`, with rows of weights for the update gate, the "
                   "reset gate and the candidate.", "GruCellOptions"> {
  let description = [{
    The two activations are the gates' and the candidate's. The reset gate scales the hidden state,
    or with `reset_after`, its product with the candidate's weights plus `recurrent_bias`.
  }];
  let arguments = !con((ins Floats:$x, Floats:$hidden), GateWeights,
                       (ins Maybe<Floats>:$recurrent_bias), GruRules);
}

def LstmCell : Cell<"lstm_cell", "Like `rnn_cell`, the next hidden and cell states, with rows of "
                    "weights for the input, output and forget gates and the candidate.",
                    "LstmCellOptions"> {
  let description = [{
    The three activations are the gates', the candidate's and the cell state's. `peepholes` weigh the
    cell state for the three gates. If `coupled`, the forget gate is 1 less the input gate.
  }];
  let arguments = !con((ins Floats:$x, Floats:$hidden, Floats:$cell), GateWeights,
                       (ins Maybe<Floats>:$peepholes), LstmRules);
  let results = (outs Many<Mixed>:$states);
}

class Recurrence<string mnemonic, string summary_, string options_, dag operands_, dag rules_>
    : Cell<mnemonic, summary_, options_> {
  let arguments = !con((ins Floats:$x), GateWeights, operands_,
                       (ins Maybe<Indices>:$lengths, Maybe<Bools>:$mask,
                        Default<Text, "\"forward\"">:$direction), rules_);
  let results = (outs Many<Mixed>:$results);
}

def Rnn : Recurrence<"rnn", "Runs `rnn_cell` over [steps, batch, inputs]. Gives each step's hidden "
                     "state, as [steps, directions, batch, units], and the last.", "RnnOptions",
                     (ins Maybe<Floats>:$hidden), RnnRules> {
  let description = [{
    `direction` is "forward", "reverse" or "bidirectional". Weights, biases and states have a first
    axis for the directions, and `activations` may list those of each in turn. States start at zero
    by default. Steps from a sequence's entry of `lengths` on, or where the [steps, batch] `mask` is
    false, keep the states and give zeros.
  }];
}

def Gru : Recurrence<"gru", "Like `rnn`, for `gru_cell`.", "GruOptions",
                     (ins Maybe<Floats>:$recurrent_bias, Maybe<Floats>:$hidden), GruRules>;

def Lstm : Recurrence<"lstm", "Like `rnn`, for `lstm_cell`. Also gives the last cell state.",
                      "LstmOptions",
                      (ins Maybe<Floats>:$peepholes, Maybe<Floats>:$hidden, Maybe<Floats>:$cell),
                      LstmRules>;

defvar CoreRules = (ins Maybe<Floats>:$peepholes, Maybe<Bools>:$active,
                    Default<Text, "\"rnn\"">:$cell, Default<Text, "\"forward\"">:$direction,
                    Default<Text, "\"tanh\"">:$activations);

def RecurrenceCore : GraphOp<"recurrence_core", [Internal, Composite]> {
  let summary = "The steps of `rnn`, `gru` or `lstm` that follow the input projection.";
  let description = [{ graph/recurrence/core.h describes the operands and the result. }];
  let arguments = !con((ins Floats:$projected, Floats:$recurrent_weights, Many<Floats>:$initial,
                        Maybe<Floats>:$candidate_bias), CoreRules,
                       (ins Default<Real, "0.0">:$clip, Default<Flag, "false">:$saves_gates));
}

def RecurrenceGradient : GraphOp<"recurrence_gradient", [Internal, Composite]> {
  let summary = "Backpropagation through time, for a `recurrence_core` that saved its gates.";
  let arguments = !con((ins Floats:$trace, Floats:$recurrent_weights, Floats:$dy,
                        Many<Floats>:$dlast), CoreRules);
}
