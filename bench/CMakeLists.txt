add_executable(fma-peak fma_peak.cpp)
target_compile_options(fma-peak PRIVATE -march=native -ffp-contract=fast)
target_link_libraries(fma-peak PRIVATE Threads::Threads)
