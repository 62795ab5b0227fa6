set(SARTOR_MODULE_MAP ${PROJECT_BINARY_DIR}/layers.modulemap)

# Declares the folder src/<folder> as a layer that may include only the layers named after USES.
# Clang enforces that through a module map. LLVM's headers are on the path only with WITH_LLVM.
function(sartor_layer folder)
  cmake_parse_arguments(ARG "WITH_LLVM" "" "USES;GENERATED" ${ARGN})
  string(REPLACE "/" "_" name ${folder})
  set(target sartor_${name})
  file(GLOB_RECURSE files CONFIGURE_DEPENDS ${folder}/*.cpp ${folder}/*.h)
  list(APPEND files ${ARG_GENERATED})

  add_library(${target} STATIC ${files})
  target_include_directories(${target} PUBLIC
    ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR}/src
    ${PROJECT_BINARY_DIR}/include ${PROJECT_BINARY_DIR}/src)
  target_compile_options(${target} PRIVATE
    -fmodules-decluse -fmodule-name=${name} -fmodule-map-file=${SARTOR_MODULE_MAP})
  if(ARG_WITH_LLVM)
    target_include_directories(${target} SYSTEM PRIVATE ${LLVM_INCLUDE_DIRS} ${MLIR_INCLUDE_DIRS})
    target_link_libraries(${target} PUBLIC MLIR LLVM)
  endif()

  set(module "module ${name} {\n")
  list(FILTER files INCLUDE REGEX "\\.h$")
  foreach(header IN LISTS files)
    string(APPEND module "  textual header \"${header}\"\n")
  endforeach()
  foreach(used IN LISTS ARG_USES)
    target_link_libraries(${target} PUBLIC sartor_${used})
    string(APPEND module "  use ${used}\n")
  endforeach()
  set_property(GLOBAL APPEND_STRING PROPERTY SARTOR_MODULES "${module}}\n")
endfunction()

function(sartor_write_module_map)
  get_property(modules GLOBAL PROPERTY SARTOR_MODULES)
  file(CONFIGURE OUTPUT ${SARTOR_MODULE_MAP} CONTENT "${modules}" @ONLY)
endfunction()
