# Writes all that follows from the op records. Sets op_sources.
file(GLOB op_records CONFIGURE_DEPENDS graph/ops/*.td)
list(TRANSFORM op_records REPLACE "(.+)" "include \"\\1\"" OUTPUT_VARIABLE includes)
list(JOIN includes "\n" includes)
file(CONFIGURE OUTPUT all.td CONTENT "include \"schema.td\"\n${includes}\n")
file(GLOB op_generator CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/tools/opgen/*.py)
set(op_sources ${CMAKE_CURRENT_BINARY_DIR}/graph/ops.h ${CMAKE_CURRENT_BINARY_DIR}/graph/ops.cpp)
add_custom_command(
  OUTPUT ${op_sources} ${PROJECT_BINARY_DIR}/include/sartor/ops.h
         ${PROJECT_BINARY_DIR}/python/sartor/_ops.py ${PROJECT_BINARY_DIR}/docs/ops.md
  COMMAND ${LLVM_TOOLS_BINARY_DIR}/llvm-tblgen --dump-json -I ${MLIR_INCLUDE_DIRS}
          -I ${CMAKE_CURRENT_SOURCE_DIR}/graph/ops all.td -o ops.json
  COMMAND Python::Interpreter -B ${PROJECT_SOURCE_DIR}/tools/opgen/generate.py ops.json
          ${PROJECT_BINARY_DIR}
  DEPENDS ${op_records} ${op_generator})
add_custom_target(sartor_generated_ops DEPENDS ${op_sources})
