add_executable(sartor-stress runtime/stress.cpp)
target_link_libraries(sartor-stress PRIVATE sartor_runtime)
if(NOT SARTOR_COMPILER)
  return()
endif()

# A sanitizer has a malloc of its own.
if(NOT CMAKE_BUILD_TYPE STREQUAL "Sanitize")
  add_executable(count-allocations runtime/count_allocations.cpp)
  target_link_libraries(count-allocations PRIVATE sartor_runtime sartor_support_io_archives)
endif()

add_library(vulkan-spy SHARED runtime/vulkan_spy.cpp)
set_target_properties(vulkan-spy PROPERTIES OUTPUT_NAME vulkan SOVERSION 1
  LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/spy)

find_package(GTest REQUIRED CONFIG)
file(GLOB test_sources CONFIGURE_DEPENDS cpp/*.cpp)
add_executable(sartor-tests ${test_sources})
target_link_libraries(sartor-tests PRIVATE sartor_analysis GTest::gmock_main)

# Other builds of the runtime alone, which also show that it needs no MLIR.
include(ExternalProject)
function(add_runtime_build name target flags)
  ExternalProject_Add(runtime-${name} SOURCE_DIR ${PROJECT_SOURCE_DIR}
    BINARY_DIR ${PROJECT_BINARY_DIR}/${name} BUILD_ALWAYS ON INSTALL_COMMAND ""
    BUILD_COMMAND ${CMAKE_COMMAND} --build . --target ${target} USES_TERMINAL_BUILD ON
    CMAKE_ARGS --log-level=WARNING -DSARTOR_COMPILER=OFF -DSARTOR_ZIP=OFF -DSARTOR_TESTS=ON
      -DCMAKE_BUILD_TYPE=Plain -DCMAKE_C_COMPILER=${CMAKE_C_COMPILER}
      -DCMAKE_CXX_COMPILER=${CMAKE_CXX_COMPILER} -DCMAKE_CXX_FLAGS=${flags} ${ARGN})
  set_target_properties(runtime-${name} PROPERTIES EXCLUDE_FROM_ALL ON)
endfunction()

# For qemu, which runs the NEON kernels.
add_runtime_build(aarch64 sartor-run "--target=aarch64-linux-gnu -O1"
  "-DCMAKE_EXE_LINKER_FLAGS=-static -fuse-ld=lld-22" -DCMAKE_C_FLAGS=--target=aarch64-linux-gnu
  -DCMAKE_SYSTEM_NAME=Linux -DCMAKE_SYSTEM_PROCESSOR=aarch64)
add_runtime_build(threads sartor-stress "-fsanitize=thread -O1 -g1")
