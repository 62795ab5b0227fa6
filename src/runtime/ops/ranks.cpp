// Sums over the processes that a launcher started. A process that runs alone never loads MPI.
#include "sartor/ranks.h"

#include "runtime/mpi_interface.h"
#include "runtime/ops/runtime_op.h"
#include "support/dtype/element.h"
#include "support/message.h"
#include "support/platform/fork_safety.h"

#include <dlfcn.h>
#include <unistd.h>

namespace sartor {
namespace {

/// 0 for text that is no number.
long count_in(const char *text) { return std::strtol(text, nullptr, 10); }

/// A launcher's own count of its processes, and the environment variable that holds it.
struct Launch {
  long size = 1;
  std::string_view variable = {};
};

/// Takes the first variable that is set. The order matters, since mpirun may start fewer ranks than
/// a batch job has tasks.
Launch stated_launch() {
  for (const char *name :
       {"OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "MV2_COMM_WORLD_SIZE", "MPIRUN_NPROCS", "MP_PROCS",
        "JSM_NAMESPACE_SIZE", "SLURM_STEP_NUM_TASKS", "FLUX_JOB_SIZE", "WORLD_SIZE"})
    if (const char *text = std::getenv(name)) return {count_in(text), name};
  // A Slurm batch script also sees the job's task count, but runs only once, as task 0.
  const char *tasks = std::getenv("SLURM_NTASKS"), *task = std::getenv("SLURM_PROCID");
  if (tasks && task && (count_in(task) > 0 || !std::getenv("SLURM_JOB_ID")))
    return {count_in(tasks), "SLURM_NTASKS"};
  return {};
}

/// Every MPI launcher sets environment variables: those of PMI, of PMIx, or its own.
bool has_mpi_launcher() {
  constexpr std::array prefixes{
      "OMPI_COMM_WORLD_", "OMPI_MCA_ess_", "PMI_RANK=",       "PMI_SIZE=",       "PMI_ID=",
      "PMI_FD=",          "PMI_PORT=",     "PMIX_RANK=",      "PMIX_NAMESPACE=", "MPI_LOCALRANKID=",
      "MPIRUN_RANK=",     "MPT_MPI_RANK=", "MV2_COMM_WORLD_", "PALS_RANKID=",    "ALPS_APP_PE="};
  for (char **entry = environ; *entry; ++entry)
    for (const char *prefix : prefixes)
      if (std::string_view(*entry).starts_with(prefix)) return true;
  return false;
}

/// Whether the application has started MPI itself, as mpi4py does.
bool is_mpi_running() {
  auto *query = reinterpret_cast<int (*)(int *)>(dlsym(RTLD_DEFAULT, "MPI_Initialized"));
  int is_running = 0;
  return query && query(&is_running) == 0 && is_running != 0;
}

/// Where to look for libsartor_mpi: beside the binary that holds this code, in the `lib` folder of
/// the build or installation, and then on the system's library path.
std::vector<std::string> library_paths() {
  if (const char *chosen = std::getenv("SARTOR_MPI_LIBRARY")) return {chosen};
  std::string name = "libsartor_mpi.so";
  Dl_info own{};
  dladdr(reinterpret_cast<void *>(library_paths), &own);
  std::string file = own.dli_fname ? own.dli_fname : "";
  if (file.find('/') == std::string::npos) return {"$ORIGIN/../lib/" + name, name};
  std::string folder = file.substr(0, file.rfind('/') + 1);
  return {folder + name, folder + "../lib/" + name, folder + "../../lib/" + name, name};
}

const SartorMpi &load_mpi() {
  for (const std::string &path : library_paths())
    if (void *library = dlopen(path.c_str(), RTLD_NOW | RTLD_GLOBAL))
      if (void *table = dlsym(library, SARTOR_MPI_TABLE)) return *static_cast<SartorMpi *>(table);
  const char *reason = dlerror();
  fail("expected libsartor_mpi.so under mpirun, got none (", reason ? reason : "no such table",
       "); build Sartor where MPI is installed, or name the file in SARTOR_MPI_LIBRARY");
}

struct Ranks {
  Ranks() {
    if (has_mpi_launcher() || is_mpi_running()) {
      mpi = &load_mpi();
      if (const char *error = mpi->start(&rank, &size)) fail("MPI did not start: ", error);
    }
    // Each process would otherwise train alone, as rank 0.
    if (Launch launch = stated_launch(); size == 1 && launch.size > 1)
      fail("expected ", launch.size, " MPI ranks, as ", launch.variable,
           " says, got 1: start the processes with the mpirun of the MPI that Sartor was built "
           "with, or with `srun --mpi=pmix`; or unset that variable, for independent processes");
  }

  const SartorMpi *mpi = nullptr;
  int rank = 0, size = 1;
  PerProcess<std::mutex> turn;
};

Ranks &ranks() {
  static Ranks all;
  return all;
}

void sum_over_ranks(RuntimeOpCall &call) {
  const ArrayView &total = call.results[0];
  std::copy_n(call.operands[0].bytes(), total.byte_size(), total.bytes());
  if (ranks().size == 1) return;
  std::scoped_lock lock(ranks().turn.get());
  if (const char *error =
          ranks().mpi->sum(total.bytes(), total.size(), is_float(total.dtype()) ? 'f' : 'i',
                           static_cast<int>(dtype_size(total.dtype()))))
    fail("expected a ", total.type(), " from each rank, got ", error);
}

} // namespace

int mpi_rank() { return ranks().rank; }
int mpi_size() { return ranks().size; }

std::vector<RuntimeOp> rank_runtime_ops() { return {{"sum_over_ranks", sum_over_ranks}}; }

} // namespace sartor
