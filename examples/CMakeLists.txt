foreach(example run_model build_graph)
  add_executable(example_${example} ${example}.cpp)
  target_link_libraries(example_${example} PRIVATE Sartor::compiler)
endforeach()
