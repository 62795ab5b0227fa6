add_executable(bench_bandwidth bandwidth.cpp)
target_compile_options(bench_bandwidth PRIVATE -O2 -march=native)
target_link_libraries(bench_bandwidth PRIVATE Threads::Threads)

add_executable(bench_decode_package decode_package.cpp)
target_include_directories(bench_decode_package PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(bench_decode_package PRIVATE Sartor::runtime)

add_executable(bench_calls sweep/calls.cpp)
target_link_libraries(bench_calls PRIVATE Sartor::compiler)
