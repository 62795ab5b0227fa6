// MPI queries, for runs over several processes.
#pragma once

#include "sartor/error.h"

namespace sartor {

/// This process's MPI rank, and the number of ranks. A process that runs alone is rank 0 of 1.
SARTOR_API int mpi_rank();
SARTOR_API int mpi_size();

} // namespace sartor
