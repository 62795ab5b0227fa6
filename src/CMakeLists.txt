set(plan_header ${CMAKE_CURRENT_BINARY_DIR}/runtime/plan_generated.h)
add_custom_command(OUTPUT ${plan_header}
  COMMAND ${FLATC} --cpp --scoped-enums --gen-object-api -o runtime
          ${CMAKE_CURRENT_SOURCE_DIR}/runtime/plan.fbs
  DEPENDS runtime/plan.fbs)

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

add_custom_target(sartor_generated DEPENDS ${plan_header} ${op_sources})

sartor_layer(base)
sartor_layer(runtime USES base GENERATED ${plan_header})
sartor_layer(graph WITH_LLVM USES base GENERATED ${op_sources})
sartor_layer(reference USES base runtime graph)
sartor_layer(import/onnx USES base graph reference)
sartor_layer(passes USES base graph reference)
sartor_layer(cpu WITH_LLVM USES base runtime graph passes)
sartor_layer(compiler USES base runtime graph reference import_onnx passes cpu)
sartor_write_module_map()

target_link_libraries(sartor_base PUBLIC ${ZIP_LIBRARY})
target_link_libraries(sartor_runtime PUBLIC Threads::Threads)

# What users link: every layer, showing only the symbols of include/sartor.
add_library(sartor_shared SHARED $<TARGET_OBJECTS:sartor_base> $<TARGET_OBJECTS:sartor_runtime>
  $<TARGET_OBJECTS:sartor_graph> $<TARGET_OBJECTS:sartor_graph_ir>
  $<TARGET_OBJECTS:sartor_compiler>)
add_library(Sartor::compiler ALIAS sartor_shared)
set_target_properties(sartor_shared PROPERTIES OUTPUT_NAME sartor)
target_link_libraries(sartor_shared PRIVATE sartor_compiler)
target_link_options(sartor_shared PRIVATE LINKER:--no-undefined
  LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
target_include_directories(sartor_shared PUBLIC
  ${PROJECT_SOURCE_DIR}/include ${PROJECT_BINARY_DIR}/include)
