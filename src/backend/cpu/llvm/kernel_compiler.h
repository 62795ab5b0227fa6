// Compiles kernels on helper threads, while the caller generates further ones.
#pragma once

#include "backend/cpu/code.h"

#include <condition_variable>
#include <deque>
#include <future>

namespace sartor::codegen::cpu {

/// One thread calls all its functions. It uses up to one helper thread for each other available
/// CPU. An object's bytes do not depend on which thread compiles it.
class KernelCompiler {
public:
  /// Must be constructed before any `Code` of `context`, which must outlive it.
  explicit KernelCompiler(const CodeContext &context);
  KernelCompiler(const KernelCompiler &) = delete;
  KernelCompiler &operator=(const KernelCompiler &) = delete;
  /// Drops the kernels that no thread has begun, and waits for the others.
  ~KernelCompiler();

  /// Queues a finished kernel, and returns the job's number. The jobs of the highest `cost` go
  /// first, so that the threads end together.
  size_t add(std::unique_ptr<Code> kernel, int64_t cost);
  /// Says that a job's object is not needed. It is dropped unless a thread has begun it.
  void cancel(size_t job);
  /// Helps with the remaining kernels, and returns the ELF object of each job.
  /// Rethrows an error from any thread. Call it once.
  std::vector<std::string> finish();

private:
  struct Job {
    std::unique_ptr<Code> kernel;
    int64_t cost;
    std::string object = {};
  };

  /// Waits for a job that no thread has begun. Null once no more will come.
  Job *next_job();
  void work();

  size_t max_helpers_;
  std::mutex mutex_;
  std::condition_variable has_news_;
  /// A deque, so that a job stays in place while more are added.
  std::deque<Job> jobs_;
  /// The jobs that no thread has begun.
  std::vector<Job *> waiting_;
  size_t idle_helpers_ = 0;
  bool is_closed_ = false;
  /// Last, since destroying a future waits for its thread, which uses the other members.
  std::vector<std::future<void>> helpers_;
};

} // namespace sartor::codegen::cpu
