#pragma once

#include "sartor/error.h"

namespace sartor {

/// This process's number among those that `mpirun` started, and how many there are. A process on
/// its own is number 0 of 1.
SARTOR_API int mpi_rank();
SARTOR_API int mpi_size();

} // namespace sartor
