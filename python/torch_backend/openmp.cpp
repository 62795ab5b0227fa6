#include "openmp.h"

#include "runtime/device/cpu/pool_worker.h"

#include <dlfcn.h>
#include <exception>

namespace sartor {
namespace {

/// The threads of one parallel region. OpenMP may start fewer than were asked for, and the others
/// then steal the tiles of the missing ones.
class OpenMpTeam final : public TileRunner {
public:
  explicit OpenMpTeam(int threads) : shares_(threads) {
    for (int thread = 1; thread < threads; ++thread)
      crew_.push_back(
          workers_.emplace_back(std::make_unique<PoolWorker>(PoolWorker::WithoutThread())).get());
  }

  int threads() const override { return static_cast<int>(shares_.size()); }

  void run_on(int count, int64_t tiles, Task task, void *context) override {
    if (count == 1) return task(context, 0, 0, tiles, true);
    PoolJob job{task, context, std::span(shares_).first(count)};
    TileShare::deal(job.shares, tiles);
    std::span invited = std::span(crew_).first(count - 1);
    PoolWorker::invite(invited, job);
    job.work_as(0);
    for (PoolWorker *worker : invited) worker->dismiss();
  }

  void serve(int thread) { crew_[thread - 1]->serve(); }
  void stop() {
    for (PoolWorker *worker : crew_) worker->stop();
  }

private:
  std::vector<TileShare> shares_;
  std::vector<std::unique_ptr<PoolWorker>> workers_;
  std::vector<PoolWorker *> crew_;
};

} // namespace

std::optional<OpenMp> OpenMp::linked_by(const std::string &library) {
  // The handle stays open, since the functions must last.
  void *handle = dlopen(library.c_str(), RTLD_LAZY | RTLD_NOLOAD);
  if (!handle) return std::nullopt;
  // As in the library's own calls, a preloaded runtime comes first.
  if (dlsym(RTLD_DEFAULT, "GOMP_parallel")) handle = RTLD_DEFAULT;
  OpenMp runtime;
  runtime.parallel_ = reinterpret_cast<decltype(parallel_)>(dlsym(handle, "GOMP_parallel"));
  runtime.thread_number_ = reinterpret_cast<int (*)()>(dlsym(handle, "omp_get_thread_num"));
  if (!runtime.parallel_ || !runtime.thread_number_) return std::nullopt;
  return runtime;
}

void OpenMp::run(int threads, const std::function<void()> &work) const {
  OpenMpTeam team(threads);
  std::exception_ptr error;
  auto body = [&] {
    if (int thread = thread_number_(); thread > 0) return team.serve(thread);
    try {
      TileRunnerOverride borrowing(team);
      work();
    } catch (const std::exception &) {
      error = std::current_exception();
    }
    team.stop();
  };
  parallel_([](void *context) { (*static_cast<decltype(body) *>(context))(); }, &body, threads, 0);
  if (error) std::rethrow_exception(error);
}

} // namespace sartor
