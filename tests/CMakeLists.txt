find_package(GTest REQUIRED CONFIG)

file(GLOB test_sources CONFIGURE_DEPENDS cpp/*.cpp)
add_executable(sartor-tests ${test_sources})
target_link_libraries(sartor-tests PRIVATE sartor_compiler GTest::gmock_main)

# The runtime, built for Arm so that qemu can run the NEON kernels. It has no LLVM to link, which
# also shows that the runtime needs none.
file(GLOB_RECURSE runtime_sources CONFIGURE_DEPENDS ../src/base/*.cpp ../src/runtime/*.cpp)
list(FILTER runtime_sources EXCLUDE REGEX "array_files|archives")
add_executable(run-plan-aarch64 aarch64/run_plan.cpp ${runtime_sources})
add_dependencies(run-plan-aarch64 sartor_runtime)
target_include_directories(run-plan-aarch64 PRIVATE
  $<TARGET_PROPERTY:sartor_runtime,INTERFACE_INCLUDE_DIRECTORIES>)
target_compile_options(run-plan-aarch64 PRIVATE --target=aarch64-linux-gnu -O1 -fno-sanitize=all)
target_link_options(run-plan-aarch64 PRIVATE --target=aarch64-linux-gnu -static -pthread
  -fno-sanitize=all)
