#include "runtime/mpi_interface.h"

#include <mpi.h>
#include <stdlib.h>
#include <unistd.h>

// The runtime's private communicator, so that its messages cannot match the application's.
static MPI_Comm ranks;
// The process that started MPI. A forked child is not a rank, and must not finalise MPI.
static pid_t starter;

static const char *describe(int status) {
  static char text[MPI_MAX_ERROR_STRING];
  int length = 0;
  if (status == MPI_SUCCESS) return NULL;
  MPI_Error_string(status, text, &length);
  return text;
}

// Finalises MPI only on success: a failing rank would deadlock with the ranks that wait for it.
// When a rank exits without MPI_Finalize, mpirun kills them all.
static void finish(int exit_status, void *unused) {
  (void)unused;
  int is_finished = 0;
  MPI_Finalized(&is_finished);
  if (exit_status == 0 && !is_finished && getpid() == starter) MPI_Finalize();
}

static const char *start(int *rank, int *size) {
  int is_started = 0;
  MPI_Initialized(&is_started);
  if (!is_started) {
    int threading = 0;
    int status = MPI_Init_thread(NULL, NULL, MPI_THREAD_SERIALIZED, &threading);
    if (status != MPI_SUCCESS) return describe(status);
    starter = getpid();
    on_exit(finish, NULL);
  }
  MPI_Comm_rank(MPI_COMM_WORLD, rank);
  MPI_Comm_size(MPI_COMM_WORLD, size);
  return NULL;
}

static MPI_Datatype type_of(char kind, int element_bytes) {
  if (kind == 'f') return element_bytes == 8 ? MPI_DOUBLE : MPI_FLOAT;
  if (element_bytes > 2) return element_bytes == 8 ? MPI_UINT64_T : MPI_UINT32_T;
  return element_bytes == 2 ? MPI_UINT16_T : MPI_UINT8_T;
}

static const char *sum(void *elements, int64_t count, char kind, int element_bytes) {
  static int has_ranks = 0;
  if (!has_ranks) {
    // MPI_Comm_dup is collective, so it cannot be in `start`, which one rank may call alone.
    int status = MPI_Comm_dup(MPI_COMM_WORLD, &ranks);
    if (status != MPI_SUCCESS) return describe(status);
    MPI_Comm_set_errhandler(ranks, MPI_ERRORS_RETURN);
    has_ranks = 1;
  }
  // Check that all ranks agree on the count and type. Otherwise MPI may hang, or give wrong sums.
  int64_t code = (count * 16 + element_bytes) * 2 + (kind == 'f');
  int64_t ends[] = {code, -code};
  int status = MPI_Allreduce(MPI_IN_PLACE, ends, 2, MPI_INT64_T, MPI_MAX, ranks);
  if (status == MPI_SUCCESS && ends[0] != -ends[1]) return "another size or type on another rank";
  const int64_t most = 1 << 28;
  for (int64_t done = 0; done < count && status == MPI_SUCCESS; done += most)
    status = MPI_Allreduce(MPI_IN_PLACE, (char *)elements + done * element_bytes,
                           (int)(count - done < most ? count - done : most),
                           type_of(kind, element_bytes), MPI_SUM, ranks);
  return describe(status);
}

__attribute__((visibility("default"))) const struct SartorMpi sartor_mpi_1 = {start, sum};
