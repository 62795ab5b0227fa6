// Sartor graph, format version 2
"sartor.function"() ({
  %0 = "sartor.input"() {name = "x", names = {x = 0 : i64}, type = "float32[n, 4]"} : () -> !sartor.tensor<"float32[n, 4]"> loc("input")
  %1 = "sartor.constant"() {value = "constant_0"} : () -> !sartor.tensor<"int4[4, 20]"> loc("constant")
  %2 = "sartor.constant"() {value = dense<2.500000e-01> : tensor<f32>} : () -> !sartor.tensor<"float32[]"> loc("packed.py:3 (dequantize)")
  %3 = "sartor.dequantize"(%1, %2) {axis = -1 : i64, block_size = 0 : i64, operand_counts = array<i64: 1, 1, 0>} : (!sartor.tensor<"int4[4, 20]">, !sartor.tensor<"float32[]">) -> !sartor.tensor<"float32[4, 20]"> loc("packed.py:3 (dequantize)")
  %4 = "sartor.matmul"(%0, %3) {names = {y = 0 : i64}} : (!sartor.tensor<"float32[n, 4]">, !sartor.tensor<"float32[4, 20]">) -> !sartor.tensor<"float32[n, 20]"> loc("packed.py:3 (matmul)")
  "sartor.output"(%4) {name = "y"} : (!sartor.tensor<"float32[n, 20]">) -> () loc("")
  "sartor.yield"() : () -> () loc("")
}) {name = "main", weights = "packed.safetensors", weights_checksum = "4995e61683395350b0754f47d0d073f0"} : () -> () loc("")
