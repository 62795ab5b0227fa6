# Declares sartor_llvm, through which every target links LLVM and MLIR.
find_package(MLIR 22.1 REQUIRED CONFIG HINTS /usr/lib/llvm-22/lib/cmake/mlir)
add_library(sartor_llvm INTERFACE)

# In one binary, LLVM's uninstrumented code would share inline functions with the sanitised code.
if(SARTOR_SHARED_LLVM OR CMAKE_BUILD_TYPE STREQUAL "Sanitize")
  target_link_libraries(sartor_llvm INTERFACE MLIR LLVM)
  return()
endif()

# Debian's targets for the archives link the shared LLVM. lld takes archives in any order, and only
# the objects that are used.
file(GLOB archives ${LLVM_LIBRARY_DIR}/libMLIR*.a ${LLVM_LIBRARY_DIR}/libLLVM*.a)
list(FILTER archives EXCLUDE REGEX "Main\\.a$")
foreach(name libLLVMCore.a libMLIRIR.a)
  if(NOT EXISTS ${LLVM_LIBRARY_DIR}/${name})
    message(FATAL_ERROR "Expected ${name} in ${LLVM_LIBRARY_DIR}. Install the static libraries "
      "of LLVM and MLIR, or configure with -DSARTOR_SHARED_LLVM=ON.")
  endif()
endforeach()
find_library(Z_LIBRARY z REQUIRED)
find_library(ZSTD_LIBRARY zstd REQUIRED)
target_link_libraries(sartor_llvm INTERFACE ${archives} ${Z_LIBRARY} ${ZSTD_LIBRARY} ${CMAKE_DL_LIBS})

set(layout ${PROJECT_SOURCE_DIR}/src/group_sections.ld)
set_target_properties(sartor_llvm PROPERTIES INTERFACE_LINK_DEPENDS ${layout})
target_link_options(sartor_llvm INTERFACE
  -fuse-ld=lld-22 LINKER:--gc-sections LINKER:--as-needed LINKER:--script=${layout})

# Packed relocations save the loader from reading megabytes of them. glibc has them from 2.36.
include(CheckCSourceCompiles)
check_c_source_compiles([[
  #include <features.h>
  _Static_assert(__GLIBC_PREREQ(2, 36), "");
  int main(void) {}
]] SARTOR_LIBC_HAS_RELR)
if(SARTOR_LIBC_HAS_RELR)
  target_link_options(sartor_llvm INTERFACE LINKER:-z,pack-relative-relocs)
endif()
