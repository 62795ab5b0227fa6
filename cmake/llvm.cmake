# Sets SARTOR_LLVM_LIBRARIES.
find_package(MLIR 22.1 REQUIRED CONFIG HINTS /usr/lib/llvm-22/lib/cmake/mlir)
set(SARTOR_LLVM_LIBRARIES MLIR LLVM)
if(SARTOR_STATIC_LLVM)
  # Debian's targets for the archives link the shared LLVM. lld takes archives in any order, and only
  # the objects that are used.
  file(GLOB SARTOR_LLVM_LIBRARIES ${LLVM_LIBRARY_DIR}/libMLIR*.a ${LLVM_LIBRARY_DIR}/libLLVM*.a)
  find_library(Z_LIBRARY z REQUIRED)
  find_library(ZSTD_LIBRARY zstd REQUIRED)
  list(APPEND SARTOR_LLVM_LIBRARIES ${Z_LIBRARY} ${ZSTD_LIBRARY} ${CMAKE_DL_LIBS})
  # Hidden, so that another LLVM in the process, such as PyTorch's, never meets this one.
  add_link_options(-fuse-ld=lld-22 LINKER:--gc-sections LINKER:--exclude-libs,ALL LINKER:--as-needed)
endif()
