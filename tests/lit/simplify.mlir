// RUN: sartor-opt %s --decompose --simplify | FileCheck %s

// Constants fold, transposes cancel and equal ops merge, but a splat is never expanded.
// CHECK:      %[[X:.*]] = "sartor.input"
// CHECK-NOT:  transpose
// CHECK:      %[[FOUR:.*]] = "sartor.constant"() {value = dense<4.0
// CHECK-NEXT: %[[SPLAT:.*]] = "sartor.broadcast_to"(%[[FOUR]])
// CHECK-NEXT: %[[SUM:.*]] = "sartor.add"(%[[X]], %[[SPLAT]])
// CHECK-NEXT: "sartor.multiply"(%[[SUM]], %[[SUM]])
!x = !sartor.tensor<"float32[100, 200]">
!t = !sartor.tensor<"float32[200, 100]">
!scalar = !sartor.tensor<"float32[]">
"sartor.function"() ({
  %x = "sartor.input"() {name = "x", type = "float32[100, 200]"} : () -> !x
  %t = "sartor.transpose"(%x) {axes} : (!x) -> !t
  %back = "sartor.transpose"(%t) {axes} : (!t) -> !x
  %two = "sartor.constant"() {value = dense<2.0> : tensor<f32>} : () -> !scalar
  %four = "sartor.square"(%two) : (!scalar) -> !scalar
  %splat = "sartor.broadcast_to"(%four) {shape = "[100, 200]"} : (!scalar) -> !x
  %a = "sartor.add"(%x, %splat) : (!x, !x) -> !x
  %b = "sartor.add"(%back, %splat) : (!x, !x) -> !x
  %y = "sartor.multiply"(%a, %b) : (!x, !x) -> !x
  "sartor.output"(%y) {name = "y"} : (!x) -> ()
  "sartor.yield"() : () -> ()
}) {name = "main"} : () -> ()
