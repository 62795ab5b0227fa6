execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
  OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(nanobind REQUIRED CONFIG)

# The package is put together in the build folder: links to the sources, the generated ops, and the
# native module with its type stub.
set(package ${PROJECT_BINARY_DIR}/python/sartor)
file(GLOB_RECURSE sources RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/sartor CONFIGURE_DEPENDS
  sartor/*.py sartor/py.typed)
foreach(source IN LISTS sources)
  cmake_path(GET source PARENT_PATH folder)
  file(MAKE_DIRECTORY ${package}/${folder})
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/sartor/${source} ${package}/${source} SYMBOLIC)
endforeach()

nanobind_add_module(_native NOMINSIZE NOSTRIP NB_SUPPRESS_WARNINGS analysis.cpp arrays.cpp
  language_model.cpp native.cpp program.cpp targets.cpp torch.cpp torch_backend/bindings.cpp
  torch_backend/memory_watch.cpp torch_backend/openmp.cpp torch_backend/tensor_program.cpp)
set_target_properties(_native PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${package})
target_link_libraries(_native PRIVATE sartor_command)
# Hides LLVM, so that another one in the process, such as PyTorch's, never meets it.
target_link_options(_native PRIVATE LINKER:--exclude-libs,ALL)
execute_process(COMMAND ${Python_EXECUTABLE} -c "import numpy; print(numpy.get_include())"
  OUTPUT_VARIABLE numpy_headers OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
set_source_files_properties(arrays.cpp PROPERTIES COMPILE_OPTIONS "-isystem;${numpy_headers}")
# Making the stub imports the module, which would need the sanitizer preloaded.
if(NOT CMAKE_BUILD_TYPE STREQUAL "Sanitize")
  nanobind_add_stub(native_stub MODULE _native OUTPUT ${package}/_native.pyi
    PYTHON_PATH ${package} DEPENDS _native)
endif()

# Bytecode, as pip would write it. Where Python may not write its own, each import compiles anew.
list(TRANSFORM sources PREPEND ${package}/ OUTPUT_VARIABLE modules)
add_custom_command(OUTPUT bytecode.stamp DEPENDS ${modules} ${package}/_ops.py
  COMMAND Python::Interpreter -m compileall -q ${package}
  COMMAND ${CMAKE_COMMAND} -E touch bytecode.stamp)
add_custom_target(python_bytecode ALL DEPENDS bytecode.stamp)
add_dependencies(python_bytecode sartor_generated)

# Only a wheel installs the package; `cmake --install` leaves Python's folders alone.
if(SKBUILD)
  install(TARGETS _native DESTINATION sartor COMPONENT python)
  install(FILES ${package}/_native.pyi ${package}/_ops.py DESTINATION sartor COMPONENT python)
endif()
