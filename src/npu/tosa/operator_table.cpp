#include "npu/tosa/operator_table.h"

#include "support/shape/shape.h"

namespace sartor::tosa {
namespace {

using Texts = std::vector<OperatorText>;

std::string floats() { return "f16, bf16, f32"; }
std::string integers() { return "i8, i16, i32"; }
std::string movable() { return "t: bool +any, i8, i16, i32, e4m3, e5m2, " + floats(); }

std::string product_types() {
  return "in weight out acc: i8 i8 i32 i32, i8 i4 i32 i32, i16 i8 i48 i48, e4m3 e4m3 f16 f16, "
         "e5m2 e5m2 f16 f16, f16 f16 f16 f16, f16 f16 f16 f32, bf16 bf16 bf16 f32, f32 f32 f32 f32";
}

std::string product_ports(const std::string &input, const std::string &weight,
                          const std::string &output) {
  return "input:in[" + input + "] weight:weight[" + weight +
         "] bias:out[BC] input_zp:in[1]! weight_zp:weight[1]! -> output:out[" + output + "]";
}

RuleText stride_limit() {
  return {"stride_<axis> <= MAX_STRIDE", "use a stride of 1 and slice the result"};
}

RuleText padding_limits(const std::string &pad) {
  return {pad + "_<before> <= MAX_KERNEL;" + pad + "_<after> <= MAX_KERNEL",
          "pad in an op of its own"};
}

RuleText extent_limit(const std::string &extent) {
  return {extent + " <= MAX_KERNEL", "split the op along that axis"};
}

RuleTexts window_sizes(const std::string &slack) {
  return {{"(" + slack + ") % stride_<axis> == 0",
           "crop the input, or change the padding after it, by that much"},
          {"O<AXIS> == (" + slack + ") / stride_<axis> + 1"}};
}

OperatorText convolution(const std::string &name, const std::string &ports,
                         const std::string &more = "") {
  return {
      name,
      ports,
      product_types(),
      "pad stride dilation acc_type local_bound",
      "pad_<before> >= 0; pad_<after> >= 0; stride_<axis> >= 1; dilation_<axis> >= 1;"
      "BC == OC or BC == 1;" +
          more,
      window_sizes("I<AXIS> - 1 + pad_<before> + pad_<after> - (K<AXIS> - 1) * dilation_<axis>"),
      {{"dilation_<axis> * K<AXIS> <= MAX_KERNEL",
        "split the kernel into parts and add their results"},
       stride_limit(),
       padding_limits("pad")}};
}

OperatorText pooling(const std::string &name, const std::string &operands, const std::string &types,
                     const std::string &attribute) {
  return {name,
          "input:t[N,IH,IW,C] " + operands + " -> output:t[N,OH,OW,C]",
          types,
          "kernel stride pad " + attribute,
          "kernel_<axis> >= 1; stride_<axis> >= 1; pad_<before> >= 0; pad_<after> >= 0;"
          "pad_<before> < kernel_<axis>; pad_<after> < kernel_<axis>",
          window_sizes("I<AXIS> + pad_<before> + pad_<after> - kernel_<axis>"),
          {{"kernel_<axis> <= MAX_KERNEL", "pool in two steps"},
           stride_limit(),
           padding_limits("pad")}};
}

OperatorText transform(const std::string &name, const std::string &ports,
                       const std::string &attributes, const std::string &sizes) {
  return {name,
          ports,
          "t: f32",
          attributes,
          "",
          {RuleText{sizes}},
          {extent_limit("H"), extent_limit("W")},
          "fft"};
}

OperatorText unary(const std::string &name, const std::string &types,
                   const std::string &input = "input1", const std::string &attributes = "") {
  return {name, input + ":t -> output:t", "t: " + types, attributes};
}

OperatorText binary(const std::string &name, const std::string &types,
                    const std::string &attributes = "") {
  return {name, "input1:t input2:t -> output:t", "t: " + types, attributes};
}

OperatorText comparison(const std::string &name) {
  return {name, "input1:t input2:t -> output:bool", "t: i32, " + floats()};
}

OperatorText along_axis(const std::string &name, const std::string &ports, const std::string &types,
                        const std::string &more = "") {
  return {name, ports, types, "axis " + more, "axis >= 0; axis < input_rank"};
}

OperatorText reduction(const std::string &name, const std::string &types,
                       const std::string &more = "") {
  return along_axis(name, "input:t[+] -> output:t[+]", "t: " + types, more);
}

Texts tensor_operators() {
  std::string ordered = "t: i8, i16 +int16, e4m3, e5m2, " + floats();
  return {
      along_axis("ARGMAX", "input:t[+] -> output:i32", ordered, "nan_mode"),
      pooling(
          "AVG_POOL2D", "input_zp:t[1]! output_zp:t[1]!",
          "t acc: i8 i32, i16 i32 +int16, e4m3 f16, e5m2 f16, f16 f16, f16 f32, bf16 f32, f32 f32",
          "acc_type"),
      convolution("CONV2D", product_ports("N,IH,IW,IC", "OC,KH,KW,IC", "N,OH,OW,OC")),
      convolution("CONV3D", product_ports("N,ID,IH,IW,IC", "OC,KD,KH,KW,IC", "N,OD,OH,OW,OC")),
      convolution("DEPTHWISE_CONV2D", product_ports("N,IH,IW,C", "KH,KW,C,M", "N,OH,OW,OC"),
                  "OC == C * M"),
      transform(
          "FFT2D",
          "input_real:t[N,H,W] input_imag:t[N,H,W] -> output_real:t[N,H,W] output_imag:t[N,H,W]",
          "inverse local_bound", ""),
      {"MATMUL", "A:in[N,H,C] B:in[N,C,W] A_zp:in[1]! B_zp:in[1]! -> output:out[N,H,W]",
       "in out: i8 i32, i16 i48, e4m3 f16, e5m2 f16, f16 f16, f16 f32, bf16 f32, f32 f32"},
      pooling("MAX_POOL2D", "", ordered, "nan_mode"),
      transform("RFFT2D", "input_real:t[N,H,W] -> output_real:t[N,H,OW] output_imag:t[N,H,OW]",
                "local_bound", "OW == W / 2 + 1"),
      {"TRANSPOSE_CONV2D",
       product_ports("N,IH,IW,IC", "OC,KH,KW,IC", "N,OH,OW,OC"),
       product_types(),
       "out_pad stride acc_type local_bound",
       "out_pad_<before> > -K<AXIS>; out_pad_<after> > -K<AXIS>; stride_<axis> >= 1; BC == OC or "
       "BC == 1",
       {{"O<AXIS> == (I<AXIS> - 1) * stride_<axis> + out_pad_<before> + out_pad_<after> + "
         "K<AXIS>"}},
       {extent_limit("K<AXIS>"), stride_limit(), padding_limits("out_pad")}},
      unary("CLAMP", "i8, i16 +int16, " + floats(), "input", "min_val max_val nan_mode"),
      unary("ERF", floats(), "input"),
      unary("SIGMOID", floats(), "input"),
      unary("TANH", floats(), "input"),
  };
}

Texts elementwise_operators() {
  std::string shifted = "i8 +any, i16 +any, i32 +any";
  return {
      binary("ADD", "i32 +any, " + floats()),
      binary("ARITHMETIC_RIGHT_SHIFT", integers(), "round"),
      binary("BITWISE_AND", integers()),
      binary("BITWISE_OR", integers()),
      binary("BITWISE_XOR", integers()),
      binary("INTDIV", "i32 +any"),
      binary("LOGICAL_AND", "bool +any"),
      binary("LOGICAL_LEFT_SHIFT", shifted),
      binary("LOGICAL_RIGHT_SHIFT", shifted),
      binary("LOGICAL_OR", "bool +any"),
      binary("LOGICAL_XOR", "bool +any"),
      binary("MAXIMUM", "i32, " + floats(), "nan_mode"),
      binary("MINIMUM", "i32, " + floats(), "nan_mode"),
      {"MUL", "input1:in input2:in shift:i8[1]! -> output:out",
       "in out: i8 i32, i16 i32, i32 i32 +any, f16 f16, bf16 bf16, f32 f32"},
      binary("POW", floats()),
      binary("SUB", "i32 +any, " + floats()),
      {"TABLE", "input1:in table:in[TABLE_SIZE]! -> output:out", "in out: i8 i8, i16 i32 +int16",
       "", "TABLE_SIZE == 256 or input_bits != 8; TABLE_SIZE == 513 or input_bits != 16"},
      unary("ABS", "i32, " + floats()),
      unary("BITWISE_NOT", integers()),
      unary("CEIL", floats()),
      unary("CLZ", "i32"),
      unary("COS", floats()),
      unary("EXP", floats()),
      unary("FLOOR", floats()),
      unary("LOG", floats()),
      unary("LOGICAL_NOT", "bool +any"),
      {"NEGATE", "input1:t input1_zp:t[1]! output_zp:t[1]! -> output:t",
       "t: " + integers() + ", " + floats()},
      unary("RECIPROCAL", floats()),
      unary("RSQRT", floats()),
      unary("SIN", floats()),
      {"SELECT", "input1:bool input2:t input3:t -> output:t",
       "t: bool +any, " + integers() + ", " + floats()},
      comparison("EQUAL"),
      comparison("GREATER"),
      comparison("GREATER_EQUAL"),
  };
}

Texts moving_operators() {
  std::string gathered = "t: i8, i16, i32, e4m3, e5m2, " + floats();
  return {
      reduction("REDUCE_ALL", "bool +any"),
      reduction("REDUCE_ANY", "bool +any"),
      reduction("REDUCE_MAX", integers() + ", " + floats(), "nan_mode"),
      reduction("REDUCE_MIN", integers() + ", " + floats(), "nan_mode"),
      reduction("REDUCE_PRODUCT", floats()),
      reduction("REDUCE_SUM", "i32, " + floats()),
      along_axis("CONCAT", "input1:t[+]... -> output:t[+]",
                 "t: bool +any, i8, i16 +int16, i32, e4m3, e5m2, " + floats()),
      {"PAD", "input1:t[+] padding:shape pad_const:t[1]! -> output:t[+]", movable()},
      {"RESHAPE", "input1:t shape:shape -> output:t", movable()},
      along_axis("REVERSE", "input1:t[+] -> output:t[+]", movable()),
      {"SLICE", "input1:t[+] start:shape size:shape -> output:t[+]", movable()},
      {"TILE", "input1:t[+] multiples:shape -> output:t[+]", movable()},
      {"TRANSPOSE", "input1:t[+] -> output:t[+]", movable(), "perms"},
      {"GATHER", "values:t[N,K,C] indices:i32[N,W] -> output:t[N,W,C]", gathered},
      {"SCATTER", "values_in:t[N,K,C] indices:i32[N,W] input:t[N,W,C] -> values_out:t[N,K,C]",
       gathered, "", "W <= K"},
      {"RESIZE",
       "input:in[N,IH,IW,C] scale:shape[scale_y_n,scale_y_d,scale_x_n,scale_x_d] "
       "offset:shape[offset_y,offset_x] border:shape[border_y,border_x] -> output:out[N,OH,OW,C]",
       "in out: i8 i32, i8 i8, i16 i48, i16 i16 +int16, f16 f16, bf16 bf16, f32 f32",
       "mode",
       "I<AXIS> < 16384; O<AXIS> < 16384; scale_<axis>_n >= 1; scale_<axis>_d >= 1;"
       "scale_<axis>_n <= 2048; scale_<axis>_d < 16 * scale_<axis>_n;"
       "offset_<axis> >= -scale_<axis>_n; offset_<axis> < 16 * scale_<axis>_n;"
       "border_<axis> >= -16 * scale_<axis>_n; border_<axis> < scale_<axis>_n",
       {{"((I<AXIS> - 1) * scale_<axis>_n - offset_<axis> + border_<axis>) % scale_<axis>_d == 0;"
         "O<AXIS> == ((I<AXIS> - 1) * scale_<axis>_n - offset_<axis> + border_<axis>) / "
         "scale_<axis>_d + 1"}},
       {{"scale_<axis>_n / scale_<axis>_d <= MAX_SCALE", "resize in two steps"}}},
  };
}

std::string cast_types() {
  std::string rows = "in out: ";
  auto both_ways = [&](const std::string &one, std::initializer_list<std::string> others) {
    for (const std::string &other : others)
      rows.append(one).append(" " + other).append(", " + other).append(" " + one).append(", ");
  };
  both_ways("bool", {"i8", "i16", "i32"});
  both_ways("i8", {"i16", "i32", "f16", "bf16", "f32"});
  both_ways("i16", {"i32", "f16", "bf16", "f32"});
  both_ways("i32", {"f16", "bf16", "f32"});
  both_ways("f16", {"e4m3", "e5m2", "f32"});
  both_ways("bf16", {"e4m3", "e5m2", "f32"});
  both_ways("f32", {"e4m3", "e5m2"});
  return rows;
}

Texts other_operators() {
  std::string stored =
      "t: bool +any, i4, i8 +any, i16 +any, i32 +any, i48, e4m3, e5m2, " + floats();
  auto variable = [](const std::string &name, const std::string &ports) {
    return OperatorText{name, ports, "t: i8, f16, f32", "name", "", {}, {}, "variable"};
  };
  auto control = [](const std::string &name, const std::string &ports) {
    return OperatorText{name, ports, "", "", "", {}, {}, "controlflow"};
  };
  return {
      {"CAST", "input:in -> output:out", cast_types()},
      {"RESCALE",
       "input:in multiplier[NC]! shift:i8[NC]! input_zp:in[1]! output_zp:out[1]! -> output:out",
       "in out: i8 i8, i8 i16, i8 i32, i16 i8, i16 i16, i16 i32, i32 i8, i32 i16, i32 i32, "
       "i48 i8, i48 i16, i48 i32",
       "scale32 rounding_mode per_channel input_unsigned output_unsigned",
       "scale32 == 0 or input_bits < 48; input_unsigned + output_unsigned <= 1;"
       "input_unsigned + output_unsigned == 0 or max(input_bits, output_bits) <= 16;"
       "input_rank >= per_channel; NC == 1 or per_channel == 1; NC == channels or per_channel == "
       "0"},
      {"CONST", " -> output:t", stored},
      {"IDENTITY", "input1:t -> output:t", stored},
      {"CUSTOM", "input_list... -> output_list...", "",
       "operator_name domain_name implementation_attrs"},
      control("COND_IF", "condition:bool input_list... -> output_list..."),
      control("WHILE_LOOP", "input_list... -> output_list..."),
      variable("VARIABLE", " -> initial_value:t"),
      variable("VARIABLE_WRITE", "input1:t -> "),
      variable("VARIABLE_READ", " -> output1:t"),
      {"CONST_SHAPE", " -> output:shape", ""},
  };
}

} // namespace

Texts operator_texts() {
  return joined(tensor_operators(), elementwise_operators(), moving_operators(), other_operators());
}

} // namespace sartor::tosa
