// Sums over the processes that mpirun started. Only those load MPI.
#include "sartor/ranks.h"

#include "base/element.h"
#include "base/fork_safety.h"
#include "base/message.h"
#include "runtime/mpi_interface.h"
#include "runtime/routines/routine.h"

#include <dlfcn.h>

namespace sartor {
namespace {

bool is_launched() {
  return std::ranges::any_of(std::array{"OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "PMIX_RANK"},
                             [](const char *name) { return std::getenv(name) != nullptr; });
}

/// Beside the file that holds this code, in the `lib` folder of its build or its installation, or
/// wherever the system finds libraries.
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
    if (!is_launched()) return;
    mpi = &load_mpi();
    if (const char *error = mpi->start(&rank, &size)) fail("MPI did not start: ", error);
  }

  const SartorMpi *mpi = nullptr;
  int rank = 0, size = 1;
  PerProcess<std::mutex> turn;
};

Ranks &ranks() {
  static Ranks all;
  return all;
}

void sum_over_ranks(RoutineCall &call) {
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

std::vector<Routine> rank_routines() { return {{"sum_over_ranks", sum_over_ranks}}; }

} // namespace sartor
