// RUN: sartor-opt %s --all | FileCheck %s --implicit-check-not=sartor.stitched

// Heads are split by the strides of a load, and joined by those of a store: nothing is copied.
// CHECK:      "sartor.stitched"
// CHECK:      "sartor.reshape"
// CHECK-NEXT: "sartor.transpose"
// CHECK-NEXT: "sartor.batch_matmul"
// CHECK-NEXT: "sartor.transpose"
// CHECK-NEXT: "sartor.reshape"
// CHECK-NEXT: "sartor.yield"

// A spelled-out layer norm is one fusion root, with the residual as its prologue.
// CHECK:      "sartor.stitched"
// CHECK:      "sartor.add"
// CHECK-NEXT: "sartor.layer_norm_core"
// CHECK-NEXT: "sartor.yield"
!x = !sartor.tensor<"float32[n, 32]">
!w = !sartor.tensor<"float32[4, 8, 8]">
!split = !sartor.tensor<"float32[n, 4, 8]">
!heads = !sartor.tensor<"float32[4, n, 8]">
!column = !sartor.tensor<"float32[n, 1]">
!scalar = !sartor.tensor<"float32[]">
"sartor.function"() ({
  %x = "sartor.input"() {name = "x", type = "float32[n, 32]"} : () -> !x
  %w = "sartor.input"() {name = "w", type = "float32[4, 8, 8]"} : () -> !w
  %0 = "sartor.reshape"(%x) {shape = "[-1, 4, 8]"} : (!x) -> !split
  %1 = "sartor.transpose"(%0) {axes = array<i64: 1, 0, 2>} : (!split) -> !heads
  %2 = "sartor.matmul"(%1, %w) : (!heads, !w) -> !heads
  %3 = "sartor.transpose"(%2) {axes = array<i64: 1, 0, 2>} : (!heads) -> !split
  %4 = "sartor.reshape"(%3) {shape = "[n, 32]"} : (!split) -> !x
  %sum = "sartor.add"(%4, %x) : (!x, !x) -> !x
  %mean = "sartor.mean"(%sum) {axis = array<i64: -1>, keepdims = true} : (!x) -> !column
  %centred = "sartor.subtract"(%sum, %mean) : (!x, !column) -> !x
  %squares = "sartor.square"(%centred) : (!x) -> !x
  %variance = "sartor.mean"(%squares) {axis = array<i64: 1>, keepdims = true} : (!x) -> !column
  %epsilon = "sartor.constant"() {value = dense<0.5> : tensor<f32>} : () -> !scalar
  %shifted = "sartor.add"(%epsilon, %variance) : (!scalar, !column) -> !column
  %deviation = "sartor.sqrt"(%shifted) : (!column) -> !column
  %y = "sartor.divide"(%centred, %deviation) : (!x, !column) -> !x
  "sartor.output"(%y) {name = "y"} : (!x) -> ()
  "sartor.yield"() : () -> ()
}) {name = "main"} : () -> ()
