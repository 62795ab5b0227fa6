set(SARTOR_MODULE_MAP ${PROJECT_BINARY_DIR}/layers.modulemap)

# Parsing these is half of a small file's compile time.
set(SARTOR_STANDARD_HEADERS <algorithm> <array> <cmath> <filesystem> <functional> <map> <memory>
  <optional> <ranges> <set> <source_location> <span> <string> <unordered_map> <variant> <vector>)

# Declares the folder src/<folder> as a layer that may include only `support`, and the layers named
# after USES.
# Clang enforces that through a module map. LLVM's headers are on the path only with WITH_LLVM.
# It leaves out the files that match EXCLUDES.
function(sartor_layer folder)
  cmake_parse_arguments(ARG "WITH_LLVM" "EXCLUDES" "USES;GENERATED" ${ARGN})
  string(REPLACE "/" "_" name ${folder})
  set(target sartor_${name})
  if(NOT name STREQUAL "support")
    list(PREPEND ARG_USES support)
  endif()
  file(GLOB_RECURSE files CONFIGURE_DEPENDS ${folder}/*.cpp ${folder}/*.h)
  if(ARG_EXCLUDES)
    list(FILTER files EXCLUDE REGEX "/src/${folder}.*${ARG_EXCLUDES}")
  endif()
  list(APPEND files ${ARG_GENERATED})

  add_library(${target} STATIC ${files})
  target_include_directories(${target} PUBLIC
    ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR}/src
    ${PROJECT_BINARY_DIR}/include ${PROJECT_BINARY_DIR}/src)
  if(CMAKE_CXX_COMPILER_ID STREQUAL "Clang")
    target_compile_options(${target} PRIVATE
      -fmodules-decluse -fmodule-name=${name} -fmodule-map-file=${SARTOR_MODULE_MAP}
      "SHELL:-Xclang -fno-validate-pch")
  endif()
  add_dependencies(${target} sartor_generated)
  target_precompile_headers(${target} PRIVATE ${SARTOR_STANDARD_HEADERS})
  if(ARG_WITH_LLVM)
    target_include_directories(${target} SYSTEM PRIVATE ${LLVM_INCLUDE_DIRS} ${MLIR_INCLUDE_DIRS})
    target_link_libraries(${target} PUBLIC sartor_llvm)
    sartor_split_ir(${target} ${CMAKE_CURRENT_SOURCE_DIR}/${folder}/ir)
  endif()

  set(module "module \"${name}\" {\n")
  list(FILTER files INCLUDE REGEX "\\.h$")
  foreach(header IN LISTS files)
    string(APPEND module "  textual header \"${header}\"\n")
  endforeach()
  foreach(used IN LISTS ARG_USES)
    target_link_libraries(${target} PUBLIC sartor_${used})
    string(APPEND module "  use \"${used}\"\n")
  endforeach()
  set_property(GLOBAL APPEND_STRING PROPERTY SARTOR_MODULES "${module}}\n")
endfunction()

# MLIR's headers cost seconds a file. Only the files in `folder` include them, precompiled.
function(sartor_split_ir target folder)
  file(GLOB users ${folder}/*.cpp)
  get_target_property(others ${target} SOURCES)
  list(REMOVE_ITEM others ${users})
  set(headers ${others})
  list(FILTER headers INCLUDE REGEX "\\.h$")
  add_library(${target}_ir OBJECT ${users} ${headers})
  foreach(property INCLUDE_DIRECTORIES COMPILE_OPTIONS)
    set_property(TARGET ${target}_ir PROPERTY ${property} $<TARGET_PROPERTY:${target},${property}>)
  endforeach()
  target_include_directories(${target}_ir SYSTEM PRIVATE ${LLVM_INCLUDE_DIRS} ${MLIR_INCLUDE_DIRS})
  target_precompile_headers(${target}_ir PRIVATE ${folder}/mlir.h)
  add_dependencies(${target}_ir sartor_generated)
  set_property(TARGET ${target} PROPERTY SOURCES ${others} $<TARGET_OBJECTS:${target}_ir>)
endfunction()

function(sartor_write_module_map)
  get_property(modules GLOBAL PROPERTY SARTOR_MODULES)
  file(CONFIGURE OUTPUT ${SARTOR_MODULE_MAP} CONTENT "${modules}" @ONLY)
  # Every object depends on the map. A new header makes no include wrong, so the map takes the date
  # of the layers' rules, and precompiled headers must not mind that it grew.
  execute_process(COMMAND touch -r ${CMAKE_CURRENT_LIST_FILE} ${SARTOR_MODULE_MAP})
endfunction()
