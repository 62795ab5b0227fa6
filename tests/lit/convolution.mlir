// RUN: sartor-opt %s --decompose --simplify --channels-last --fold-channel-scales | FileCheck %s
// RUN: sartor-opt %s --all | FileCheck %s --check-prefix=STITCH

// Batch norm goes into the weights and a bias, and transposes stay only at the edges.
// CHECK:     "sartor.transpose"
// CHECK-NOT: {{sartor.(transpose|multiply|subtract)}}
// CHECK:     "sartor.constant"() {value = dense<3.0{{.*}}> : tensor<8x8x1xf32>}
// CHECK-NOT: {{sartor.(transpose|multiply|subtract)}}
// CHECK:     "sartor.pool"
// CHECK-NEXT: "sartor.transpose"
// CHECK-NEXT: "sartor.output"

// The bias and the ReLU are the convolution's epilogue.
// STITCH:      "sartor.convolve"
// STITCH-NEXT: "sartor.add"
// STITCH-NEXT: "sartor.constant"
// STITCH-NEXT: "sartor.maximum"
// STITCH-NEXT: "sartor.yield"
!x = !sartor.tensor<"float32[n, 8, 5]">
!w = !sartor.tensor<"float32[8, 8, 1]">
!c = !sartor.tensor<"float32[8]">
"sartor.function"() ({
  %x = "sartor.input"() {name = "x", type = "float32[n, 8, 5]"} : () -> !x
  %w = "sartor.constant"() {value = dense<1.5> : tensor<8x8x1xf32>} : () -> !w
  %c = "sartor.constant"() {value = dense<4.0> : tensor<8xf32>} : () -> !c
  %conv = "sartor.conv"(%x, %w) {operand_counts = array<i64: 1, 1, 0>, strides = array<i64>,
      pads = "[]", dilations = array<i64>, groups = 1, padding = "explicit", layout = "NCHW",
      weight_layout = "OIHW"} : (!x, !w) -> !x
  %norm = "sartor.batch_norm"(%conv, %c, %c, %c, %c) {axis = 1, epsilon = 0.0}
      : (!x, !c, !c, !c, !c) -> !x
  %relu = "sartor.relu"(%norm) : (!x) -> !x
  %y = "sartor.max_pool"(%relu) {kernel = array<i64: 3>, strides = array<i64>, pads = "[1, 1]",
      dilations = array<i64>, ceil_mode = false, padding = "explicit", layout = "NCHW"}
      : (!x) -> !x
  "sartor.output"(%y) {name = "y"} : (!x) -> ()
  "sartor.yield"() : () -> ()
}) {name = "main"} : () -> ()
