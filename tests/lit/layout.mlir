// RUN: sartor-opt %s --decompose --simplify --channels-last | FileCheck %s

// Between two convolutions, a norm and padding leave the channels last.
// CHECK:      "sartor.convolve"
// CHECK-NOT:  "sartor.transpose"
// CHECK:      "sartor.pad_constant"
// CHECK-NOT:  "sartor.transpose"
// CHECK:      "sartor.convolve"
// CHECK-NEXT: "sartor.transpose"
// CHECK-NEXT: "sartor.output"
!x = !sartor.tensor<"float32[n, 8, 5]">
!y = !sartor.tensor<"float32[n, 8, 7]">
!w = !sartor.tensor<"float32[8, 8, 1]">
!c = !sartor.tensor<"float32[8]">
!s = !sartor.tensor<"float32[]">
"sartor.function"() ({
  %x = "sartor.input"() {name = "x", type = "float32[n, 8, 5]"} : () -> !x
  %w = "sartor.constant"() {value = dense<1.5> : tensor<8x8x1xf32>} : () -> !w
  %c = "sartor.constant"() {value = dense<4.0> : tensor<8xf32>} : () -> !c
  %zero = "sartor.constant"() {value = dense<0.0> : tensor<f32>} : () -> !s
  %conv = "sartor.conv"(%x, %w) {operand_counts = array<i64: 1, 1, 0>, strides = array<i64>,
      pads = "[]", dilations = array<i64>, groups = 1, padding = "explicit", layout = "NCHW",
      weight_layout = "OIHW"} : (!x, !w) -> !x
  %norm = "sartor.group_norm"(%conv, %c, %c) {groups = "[2]", epsilon = 0.0} : (!x, !c, !c) -> !x
  %padded = "sartor.pad_constant"(%norm, %zero) {before = "[0, 0, 1]", after = "[0, 0, 1]"}
      : (!x, !s) -> !y
  %y = "sartor.conv"(%padded, %w) {operand_counts = array<i64: 1, 1, 0>, strides = array<i64>,
      pads = "[]", dilations = array<i64>, groups = 1, padding = "explicit", layout = "NCHW",
      weight_layout = "OIHW"} : (!y, !w) -> !y
  "sartor.output"(%y) {name = "y"} : (!y) -> ()
  "sartor.yield"() : () -> ()
}) {name = "main"} : () -> ()
