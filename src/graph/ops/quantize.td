defvar Granularity = (ins Default<Int, "-1">:$axis, Default<Int, "0">:$block_size);

class Scaled<string mnemonic, string summary_, list<Trait> traits_ = []>
    : GraphOp<mnemonic, !listconcat([Composite], traits_)> {
  let summary = summary_;
  let description = [{
    `scale` is a scalar, or a vector with an entry for each index along `axis`. With a `block_size`
    it has the shape of x, but for one entry for each block along `axis`, of which the last may be
    short. `zero_point` is a scalar or has the shape of `scale`, and may have any real type.
  }];
}

// x and scale are not `Floats`, so that the division rounds to their own type.
def Quantize : Scaled<"quantize", "x / scale, rounded half to even, plus zero_point, as `dtype`. "
                      "Integers saturate, and floats do with `saturate`.", [NoGradient]> {
  let arguments = !con((ins AnyData:$x, AnyData:$scale, Mixed:$zero_point, ElementType:$dtype),
                       Granularity, (ins Default<Flag, "true">:$saturate));
}

def Dequantize : Scaled<"dequantize", "(x - zero_point) * scale, in the type of scale."> {
  let arguments = !con((ins Mixed:$x, Floats:$scale, Maybe<Mixed>:$zero_point), Granularity);
}

def FakeQuantize : Scaled<"fake_quantize", "Quantises x to `dtype`, and dequantises it again."> {
  let arguments = !con((ins AnyData:$x, AnyData:$scale, Mixed:$zero_point, ElementType:$dtype),
                       Granularity);
}

def DynamicQuantize : GraphOp<"dynamic_quantize", [Composite, NoGradient]> {
  let summary = "Quantises x to uint8 over its own range, and gives that, the scale and the zero point.";
  let description = [{
    The range always includes 0. The scale is 1 where it holds nothing else, and is float32 unless x
    is float64.
  }];
  let arguments = (ins Floats:$x);
  let results = (outs Many<Mixed>:$results);
}

def LookupTable : GraphOp<"lookup_table", [Composite]> {
  let summary = "The entry of `table` for each integer of x, which has up to 16 bits.";
  let description = [{
    The first axis of the table has an entry for each value of x's type, from the lowest up. With
    `interpolate`, x is int16 and the table holds 513 int16 for every 128th value; the result is the
    int32 on the line between two of them, with seven bits of fraction.
  }];
  let arguments = (ins Mixed:$x, Mixed:$table, Default<Flag, "false">:$interpolate);
}

let description = [{
  The operands are integers of up to 16 bits, each of any type, and each zero point broadcasts to its
  operand. Products and sums are exact in int32, and wrap beyond it.
}] in {
def IntegerMatmul : GraphOp<"integer_matmul", [Composite]> {
  let summary = "The int32 matmul of x1 and x2, each less its zero point.";
  let arguments = (ins Mixed:$x1, Mixed:$x2, Maybe<Mixed>:$x1_zero_point,
                   Maybe<Mixed>:$x2_zero_point);
}

def IntegerConv : GraphOp<"integer_conv", [Composite]> {
  let summary = "The int32 conv of x and the weights, each less its zero point. Padding adds nothing.";
  let arguments = (ins Mixed:$x, Mixed:$weights, Maybe<Mixed>:$x_zero_point,
                   Maybe<Mixed>:$weights_zero_point, Default<IntList, "[]">:$strides,
                   Default<SizeList, "[]">:$pads, Default<IntList, "[]">:$dilations,
                   Default<Int, "1">:$groups, Default<Text, "\"explicit\"">:$padding,
                   Default<Text, "\"NCHW\"">:$layout, Default<Text, "\"OIHW\"">:$weight_layout);
  let options = "IntegerConvOptions";
}
}

def Rescale : GraphOp<"rescale", [Composite]> {
  let summary = "(x - input_zero_point) * multiplier / 2^shift + output_zero_point, in integers.";
  let description = [{
    A half rounds up, and the result saturates to `dtype`. `multiplier` and `shift` broadcast to x,
    so vectors are per channel of the last axis. The product must fit 63 bits, and a shift be from 1
    to 62. Where the shift is over 31, `double_round` also adds 2^30 away from zero, as TOSA does.
  }];
  let arguments = (ins Mixed:$x, Mixed:$multiplier, Mixed:$shift, ElementType:$dtype,
                   Default<Int, "0">:$input_zero_point, Default<Int, "0">:$output_zero_point,
                   Default<Flag, "false">:$double_round);
}

// Internal ops that the passes in passes/quantized build. `round_to` is used only for the CPU.

defvar Dequantization = (ins Maybe<Mixed>:$scale, Maybe<Mixed>:$zero_point, Maybe<Mixed>:$table,
                         Default<ElementType, "\"float32\"">:$dtype,
                         Default<Flag, "false">:$as_float16, Default<Int, "0">:$sum_bits,
                         Default<Int, "0">:$value_bits);

def DequantizeLoad : GraphOp<"dequantize_load", [Internal, Composite]> {
  let summary = "A contraction operand that its kernel dequantises: (x - zero_point) * scale.";
  let description = [{
    Its rows are all axes but the last. `scale` and `zero_point` are scalars, or have a row for each
    block of rows. With a `table`, each element of x picks an entry; each row of the table serves 16
    columns, or its only row all. `as_float16` rounds the result to that type. For integer weights,
    `sum_bits` hold any column's product with 8-bit data, and its sign. For float weights, a
    positive `sum_bits` lets the kernel round the data to int8. If `value_bits` is positive, x is
    unsigned and every element fits that many bits. For attention's keys and values, `scale` has the
    shape of x, and is equal along the last axis. A matmul's weights may nest this op; see
    `NestedLoad`.
  }];
  let arguments = !con((ins Mixed:$x), Dequantization);
}

def QuantizedMatmul : GraphOp<"quantized_matmul", [Internal, Composite]> {
  let summary = "The matmul of x and the `dequantize_load` of a matrix of weights.";
  let description = [{ An x of another type than `dtype` is converted, less `x_zero_point`. }];
  let arguments = !con((ins Mixed:$x, Mixed:$weights, Maybe<Mixed>:$x_zero_point), Dequantization);
}

def RoundTo : GraphOp<"round_to", [Internal, Composite, Elementwise]> {
  let summary = "x, rounded half to even, held from `low` to `high`, plus `offset`. NaN counts as low.";
  let arguments = (ins Floats:$x, Int:$low, Int:$high, Int:$offset, ElementType:$dtype);
}
