// What the runtime needs of libsartor_mpi. Any change to it takes a new name for the table.
#pragma once

#include <stdint.h> // NOLINT(modernize-deprecated-headers): C includes this too.

struct SartorMpi {
  /// Each gives null, or else what went wrong.
  const char *(*start)(int *rank, int *size);
  /// `kind` is 'f' for floats, and 'i' for integers, which wrap. It works in place.
  const char *(*sum)(void *elements, int64_t count, char kind, int element_bytes);
};

#define SARTOR_MPI_TABLE "sartor_mpi_1"
