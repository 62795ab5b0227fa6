// RUN: sartor-opt %s --decompose --simplify | FileCheck %s

// A fixed size that is sliced from a symbolic shape folds, with what is computed from it.
// CHECK-NOT:  slice
// CHECK:      %[[ROOT:.*]] = "sartor.constant"() {value = dense<4.0
// CHECK-NEXT: "sartor.output"(%[[ROOT]])
!x = !sartor.tensor<"float32[n, 16]">
!shape = !sartor.tensor<"int64[2]">
!size = !sartor.tensor<"int64[1]">
!real = !sartor.tensor<"float32[1]">
"sartor.function"() ({
  %x = "sartor.input"() {name = "x", type = "float32[n, 16]"} : () -> !x
  %shape = "sartor.sizes"() {values = "[n, 16]"} : () -> !shape
  %size = "sartor.slice_view"(%shape) {sizes = "[1]", starts = "[1]", steps = array<i64: 1>} : (!shape) -> !size
  %real = "sartor.astype"(%size) {dtype = "float32"} : (!size) -> !real
  %root = "sartor.sqrt"(%real) : (!real) -> !real
  "sartor.output"(%root) {name = "y"} : (!real) -> ()
  "sartor.yield"() : () -> ()
}) {name = "main"} : () -> ()
