// RUN: not sartor-opt %s 2>&1 | FileCheck %s

// A type rule is also a verifier.
// CHECK: error: line 8: 'sartor.sum' op the results must be [float32[n]], got [float32[3]]
!x = !sartor.tensor<"float32[n, 3]">
"sartor.function"() ({
  %x = "sartor.input"() {name = "x", type = "float32[n, 3]"} : () -> !x
  %y = "sartor.sum"(%x) {axis = array<i64: 1>, keepdims = false} : (!x) -> !sartor.tensor<"float32[3]">
  "sartor.yield"() : () -> ()
}) {name = "main"} : () -> ()

// -----

// CHECK: 'sartor.softmax' op the attribute axis is missing
!x = !sartor.tensor<"float32[3]">
"sartor.function"() ({
  %x = "sartor.input"() {name = "x", type = "float32[3]"} : () -> !x
  %y = "sartor.softmax"(%x) : (!x) -> !x
  "sartor.yield"() : () -> ()
}) {name = "main"} : () -> ()

// -----

// CHECK: 'sartor.add' op expected operands in the numbers [1, 1], got 1
!x = !sartor.tensor<"float32[3]">
"sartor.function"() ({
  %x = "sartor.input"() {name = "x", type = "float32[3]"} : () -> !x
  %y = "sartor.add"(%x) : (!x) -> !x
  "sartor.yield"() : () -> ()
}) {name = "main"} : () -> ()

// -----

// CHECK: expected a size, got "*, 3]"
!x = !sartor.tensor<"float32[*, 3]">
