# A project of its own, so that it needs no LLVM: the readers of bytes, instrumented for libFuzzer.
cmake_minimum_required(VERSION 3.25)
project(SartorFuzz LANGUAGES CXX)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_EXTENSIONS OFF)
find_library(ZIP_LIBRARY zip REQUIRED)
find_program(FLATC flatc REQUIRED)

add_compile_options(-O1 -g1 -Wall -Wextra -Wno-deprecated-declarations -D_GLIBCXX_ASSERTIONS
  -fsanitize=fuzzer-no-link,address,undefined -fno-sanitize-recover=all)
add_link_options(-fsanitize=fuzzer,address,undefined -fuse-ld=lld-22)

set(root ${PROJECT_SOURCE_DIR}/../..)
file(GLOB_RECURSE support_sources CONFIGURE_DEPENDS ${root}/src/support/*.cpp)
list(FILTER support_sources EXCLUDE REGEX "zip_absent")
file(GLOB tosa_sources CONFIGURE_DEPENDS ${root}/src/npu/tosa/*.cpp)
file(GLOB coreml_sources CONFIGURE_DEPENDS ${root}/src/import/coreml/format/*.cpp)
file(GLOB torch_sources CONFIGURE_DEPENDS ${root}/src/import/torch/format/*.cpp)
foreach(name IN ITEMS families gguf_file gguf_model rope)
  list(APPEND decoder_sources ${root}/src/import/decoder/${name}.cpp)
endforeach()
add_custom_command(OUTPUT npu/tosa/tosa_generated.h DEPENDS ${root}/src/npu/tosa/tosa.fbs
  COMMAND ${FLATC} --cpp --scoped-enums --reflect-names -o npu/tosa ${root}/src/npu/tosa/tosa.fbs)
add_library(readers STATIC entry.cpp ${support_sources} ${tosa_sources} npu/tosa/tosa_generated.h
  ${coreml_sources} ${torch_sources}
  ${decoder_sources} ${root}/src/import/common/gguf_blocks.cpp
  ${root}/src/import/onnx/proto.cpp ${root}/src/import/onnx/tensors.cpp)
target_include_directories(readers PUBLIC ${root}/include ${root}/src ${PROJECT_BINARY_DIR})
# One file for each folder, whose names are unique.
set_target_properties(readers PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
foreach(group IN ITEMS tosa coreml decoder torch)
  set_source_files_properties(${${group}_sources} PROPERTIES UNITY_GROUP ${group})
endforeach()
list(FILTER support_sources EXCLUDE REGEX "/archives/")
set_source_files_properties(${support_sources} PROPERTIES UNITY_GROUP support)
target_link_libraries(readers PUBLIC ${ZIP_LIBRARY})

file(GLOB fuzzers RELATIVE ${PROJECT_SOURCE_DIR} CONFIGURE_DEPENDS fuzz_*.cpp)
foreach(source IN LISTS fuzzers)
  cmake_path(GET source STEM name)
  add_executable(${name} ${source})
  target_link_libraries(${name} PRIVATE readers)
endforeach()
