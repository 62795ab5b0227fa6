// The functions that the runtime needs from libsartor_mpi. Any change to this table requires a new
// SARTOR_MPI_TABLE name. A rank is one MPI process.
#pragma once

#include <stdint.h> // NOLINT(modernize-deprecated-headers): C includes this too.

struct SartorMpi {
  /// Each function returns null on success, or else an error message. This one starts MPI if need
  /// be, and gives this process's rank and the number of ranks.
  const char *(*start)(int *rank, int *size);
  /// An in-place all-reduce of `count` elements. `kind` is 'f' for floats, or 'i' for integers,
  /// which wrap on overflow.
  const char *(*sum)(void *elements, int64_t count, char kind, int element_bytes);
};

/// The symbol under which the library exports its `SartorMpi`.
#define SARTOR_MPI_TABLE "sartor_mpi_1"
