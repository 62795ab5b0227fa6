defvar AttentionRules = (ins Maybe<Mixed>:$mask, Maybe<Indices>:$offset,
                         Maybe<Indices>:$key_lengths, Default<Flag, "false">:$causal,
                         Default<Real, "0.0">:$scale, Default<Real, "0.0">:$softcap,
                         Default<Int, "-1">:$left_window, Default<Int, "-1">:$right_window);

def Attention : GraphOp<"attention", [Composite]> {
  let summary = "softmax(scale * query @ key.T + mask) @ value, on [batch..., heads, length, depth].";
  let description = [{
    Neighbouring query heads share a head of key and value, where those have fewer. A `scale` of 0
    means 1 / sqrt(depth). A `softcap` above 0 turns each score into softcap * tanh(score / softcap).
    `mask` broadcasts to [batch..., heads, queries, keys], and holds either floats to add or bools
    that are true where a key is seen. Query i stands at key i + `offset`, and sees none after that
    if `causal`, and at most `left_window` before and `right_window` after, unless these are -1.
    Keys from `key_lengths` on are not seen; it and `offset` broadcast to the batch axes. A query
    that sees no key gives zeros.
  }];
  let arguments = !con((ins Floats:$query, Floats:$key, Floats:$value), AttentionRules);
  let options = "AttentionOptions";
}

def AttentionCore : GraphOp<"attention_core", [Internal, Composite]> {
  let summary = "`attention` as a back end keeps it, whether it was built as one op or recognised.";
  let description = [{
    `zero_rows` says which queries give zeros in place of NaN: "none", the "masked" ones that see no
    key, or with "nan" all whose softmax is NaN.
  }];
  let arguments = !con((ins Floats:$query, Floats:$key, Floats:$value), AttentionRules,
                       (ins Default<Text, "\"none\"">:$zero_rows));
}

def AttentionScores : GraphOp<"attention_scores", [Composite]> {
  let options = "AttentionScoresOptions";
  let summary = "What `attention` takes the softmax of, or with `normalized`, that softmax.";
  let arguments = !con((ins Floats:$query, Floats:$key), AttentionRules,
                       (ins Default<Flag, "false">:$normalized));
}

def MixValues : GraphOp<"mix_values", [Composite]> {
  let summary = "weights @ value, where neighbouring heads of the weights share a head of value.";
  let arguments = (ins Floats:$weights, Floats:$value);
}

def LinearAttention : GraphOp<"linear_attention", [Composite]> {
  let summary = "Sums the outer products of key and value into a state, which each query reads.";
  let description = [{
    The operands are [batch, heads, steps, depth], and neighbouring query heads may share a head. The
    state is [batch, heads, key depth, value depth], and starts at zero by default. Each step first
    scales it by exp(`decay`), which broadcasts to key. With `beta`, which broadcasts to value, it
    then adds beta * (value - key @ state) in place of value. A `scale` of 0 means 1 / sqrt(key depth).
    Gives scale * query @ state, the last state, and with `every_state` those of all steps, on axis 2.
  }];
  let arguments = (ins Floats:$query, Floats:$key, Floats:$value, Maybe<Floats>:$state,
                   Maybe<Floats>:$decay, Maybe<Floats>:$beta, Default<Real, "0.0">:$scale,
                   Default<Flag, "false">:$every_state);
  let results = (outs Many<Mixed>:$results);
}

def RotaryEmbedding : GraphOp<"rotary_embedding", [Composite]> {
  let summary = "Turns pairs of elements of the last axis by angles of given cosine and sine.";
  let description = [{
    With n angles along the last axis of `cos` and `sin`, the first 2n elements turn. Element i pairs
    with i + n, or with its neighbour if `interleaved`. The other axes broadcast to those of x.
  }];
  let arguments = (ins Floats:$x, Floats:$cos, Floats:$sin, Default<Flag, "false">:$interleaved);
}
