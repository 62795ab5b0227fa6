function(add_schema variable schema)
  cmake_path(GET schema PARENT_PATH folder)
  cmake_path(GET schema STEM name)
  set(${variable} ${CMAKE_CURRENT_BINARY_DIR}/${folder}/${name}_generated.h)
  add_custom_command(OUTPUT ${${variable}}
    COMMAND ${FLATC} --cpp --scoped-enums ${ARGN} -o ${folder}
            ${CMAKE_CURRENT_SOURCE_DIR}/${schema}
    DEPENDS ${schema})
  set(${variable} ${${variable}} PARENT_SCOPE)
endfunction()

# What users link shows only the symbols of include/sartor.
function(add_public_library target kind name exported_name)
  list(TRANSFORM ARGN PREPEND sartor_ OUTPUT_VARIABLE layers)
  list(TRANSFORM layers REPLACE "(.+)" "$<TARGET_OBJECTS:\\1>" OUTPUT_VARIABLE objects)
  if(kind STREQUAL "STATIC")
    # One object holds each inline function once, and can hide names as a shared library does.
    list(TRANSFORM layers REPLACE "(.+)" "$<TARGET_FILE:\\1>" OUTPUT_VARIABLE archives)
    set(objects ${CMAKE_CURRENT_BINARY_DIR}/${name}.o)
    add_custom_command(OUTPUT ${objects} DEPENDS ${layers} merge_sections.ld
      COMMAND ${CMAKE_LINKER} -r --force-group-allocation --whole-archive ${archives} -o ${objects}
              -T ${CMAKE_CURRENT_SOURCE_DIR}/merge_sections.ld
      COMMAND ${CMAKE_OBJCOPY} --localize-hidden --strip-unneeded ${objects}
      COMMAND ${CMAKE_COMMAND} -DNM=${CMAKE_NM} -DOBJCOPY=${CMAKE_OBJCOPY} -DOBJECT=${objects}
              -P ${PROJECT_SOURCE_DIR}/cmake/shorten_local_names.cmake)
  endif()
  add_library(${target} ${kind} ${objects})
  add_library(Sartor::${exported_name} ALIAS ${target})
  set_target_properties(${target} PROPERTIES OUTPUT_NAME ${name} EXPORT_NAME ${exported_name}
    VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR} LINKER_LANGUAGE CXX
    ARCHIVE_OUTPUT_DIRECTORY ${CMAKE_LIBRARY_OUTPUT_DIRECTORY})
  target_link_options(${target} PRIVATE LINKER:--no-undefined
    LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
  target_include_directories(${target} PUBLIC
    "$<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include;${PROJECT_BINARY_DIR}/include>")
  # A project in C alone knows no C++ features.
  target_compile_features(${target} INTERFACE $<$<BOOL:$<CXX_COMPILER_ID>>:cxx_std_20>)
endfunction()

add_schema(plan_header runtime/plan.fbs --gen-object-api)
add_schema(index_header runtime/package/index.fbs --gen-object-api)
add_custom_target(sartor_generated DEPENDS ${plan_header} ${index_header})

sartor_layer(support EXCLUDES "/archives/")
if(SARTOR_ZIP)
  sartor_layer(support/io/archives EXCLUDES "zip_absent\\.cpp")
  target_link_libraries(sartor_support_io_archives PUBLIC ${ZIP_LIBRARY})
else()
  sartor_layer(support/io/archives EXCLUDES "(npz|libzip|zipped_files)\\.cpp")
endif()
sartor_layer(runtime GENERATED ${plan_header} ${index_header})
# The runtime library must stay under 2 MB. This inlines as little as -Os, and still vectorises. In
# separate files, each copy of an inline function would leave its unwind table in the static library.
foreach(layer sartor_support sartor_runtime)
  set_target_properties(${layer} PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
  target_compile_options(${layer} PRIVATE
    "$<$<CXX_COMPILER_ID:Clang>:SHELL:-mllvm -inline-threshold=50>")
endforeach()
target_link_libraries(sartor_support PUBLIC Threads::Threads)
target_link_libraries(sartor_runtime PUBLIC ${CMAKE_DL_LIBS})

# For the tools and for `analysis`. The runtime library leaves it out.
sartor_layer(analysis/profile USES runtime)
set_source_files_properties(analysis/profile/peak.cpp PROPERTIES
  COMPILE_OPTIONS "-O2;-ffp-contract=fast" SKIP_PRECOMPILE_HEADERS ON)

add_public_library(sartor_runtime_shared SHARED sartor_runtime runtime support runtime)
add_public_library(sartor_runtime_static STATIC sartor_runtime runtime_static support runtime)
target_link_libraries(sartor_runtime_shared PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
target_link_libraries(sartor_runtime_static INTERFACE stdc++ m pthread ${CMAKE_DL_LIBS})

# Each MPI has an ABI of its own, so only this library links one. The runtime loads it under mpirun.
if(SARTOR_MPI AND NOT CMAKE_CROSSCOMPILING AND NOT SKBUILD)
  find_package(MPI COMPONENTS C QUIET)
endif()
if(MPI_C_FOUND)
  add_library(sartor_mpi MODULE mpi/ranks.c)
  target_include_directories(sartor_mpi PRIVATE .)
  target_link_libraries(sartor_mpi PRIVATE MPI::MPI_C)
endif()

if(SARTOR_COMPILER)
  include(${PROJECT_SOURCE_DIR}/cmake/generate_ops.cmake)
  add_schema(tosa_header npu/tosa/tosa.fbs --reflect-names)
  add_custom_target(sartor_generated_tosa DEPENDS ${tosa_header})
  sartor_layer(graph WITH_LLVM GENERATED ${op_sources})
  sartor_layer(reference USES runtime graph)
  sartor_layer(autodiff USES graph)
  sartor_layer(quantize USES runtime graph)
  sartor_layer(passes USES graph reference)

  sartor_layer(import/common USES graph reference)
  sartor_layer(import/onnx USES graph reference import_common)
  sartor_layer(import/coreml USES support_io_archives graph reference import_common)
  sartor_layer(import/decoder USES support_io_archives runtime graph import_common)
  sartor_layer(import/torch USES support_io_archives graph reference import_common)
  sartor_layer(export USES support_io_archives graph)

  sartor_layer(backend/common WITH_LLVM USES runtime graph passes)
  sartor_layer(backend/cpu WITH_LLVM USES runtime graph passes backend_common)
  sartor_layer(backend/gpu WITH_LLVM USES runtime graph passes backend_common)

  include(${PROJECT_SOURCE_DIR}/cmake/embed_targets.cmake)
  sartor_layer(npu/tosa GENERATED ${tosa_header} EXCLUDES "/dialect/")
  sartor_layer(npu/tosa/dialect WITH_LLVM USES graph npu_tosa)
  sartor_layer(npu/import USES graph npu_tosa)
  sartor_layer(npu/lower USES runtime graph reference passes npu_tosa)
  sartor_layer(npu/spirv_graph USES npu_tosa)
  sartor_layer(npu/partition USES runtime graph passes npu_tosa npu_tosa_dialect npu_import npu_lower
    GENERATED ${built_in_targets})

  sartor_layer(compiler USES support_io_archives runtime graph reference autodiff quantize passes
    import_onnx import_coreml import_decoder import_torch export
    backend_common backend_cpu backend_gpu
    npu_tosa npu_tosa_dialect npu_import npu_lower npu_spirv_graph npu_partition)
  sartor_layer(analysis EXCLUDES "/profile/"
    USES runtime graph reference passes npu_partition compiler analysis_profile)
  add_dependencies(sartor_generated sartor_generated_ops sartor_generated_tosa)

  add_public_library(sartor_shared SHARED sartor compiler
    support support_io_archives runtime graph graph_ir autodiff npu_tosa compiler analysis)
  target_link_libraries(sartor_shared PRIVATE sartor_analysis)
endif()
sartor_write_module_map()
