def RandomState : GraphOp<"random_state", [Composite]> {
  let summary = "The state of a Philox 4x32-10 generator, from a scalar seed.";
  let description = [{
    It is uint64[3]: the low and the high half of the counter, and the key. Each op that draws from
    a state gives its values and then the next state.
  }];
  let arguments = (ins Integers:$seed);
}

class Draw<string mnemonic, string summary_> : GraphOp<mnemonic, [Composite, Draws]> {
  let summary = summary_;
  let results = (outs Many<Mixed>:$values_and_state);
}
defvar DrawnFloat = Default<ElementType, "\"float32\"">;

def RandomBits : Draw<"random_bits", "The generator's uint32 words, four for each count."> {
  let arguments = (ins Mixed:$state, SizeList:$shape);
}

def RandomUniform : Draw<"random_uniform", "Floats spread evenly from `low` to just below `high`."> {
  let arguments = (ins Mixed:$state, SizeList:$shape, Default<Real, "0.0">:$low,
                   Default<Real, "1.0">:$high, DrawnFloat:$dtype);
}

def RandomNormal : Draw<"random_normal", "Normal floats with mean `loc` and deviation `scale`."> {
  let arguments = (ins Mixed:$state, SizeList:$shape, Default<Real, "0.0">:$loc,
                   Default<Real, "1.0">:$scale, DrawnFloat:$dtype);
}

def RandomTruncatedNormal : Draw<"random_truncated_normal",
    "Like `random_normal`, but only from `lower` to `upper` deviations off `loc`."> {
  let description = [{ That range must hold at least 1e-9 of the normal distribution. }];
  let arguments = (ins Mixed:$state, SizeList:$shape, Default<Real, "0.0">:$loc,
                   Default<Real, "1.0">:$scale, Default<Real, "-2.0">:$lower,
                   Default<Real, "2.0">:$upper, DrawnFloat:$dtype);
}

def RandomBernoulli : Draw<"random_bernoulli", "Bools, each true with its probability in p."> {
  let arguments = (ins Mixed:$state, Floats:$p);
}

def RandomCategorical : Draw<"random_categorical",
    "`count` int64 indices into the last axis, each as likely as its softmax of the logits."> {
  let arguments = (ins Mixed:$state, Floats:$logits, Default<Size, "1">:$count);
}

def Dropout : Draw<"dropout",
    "Zeros each element of x with the probability `rate`, and divides the others by 1 - rate."> {
  let arguments = (ins Mixed:$state, Floats:$x, Default<Real, "0.5">:$rate);
}
