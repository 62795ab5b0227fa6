#include "backend/cpu/llvm/kernel_compiler.h"

#include "backend/cpu/llvm/lowering.h"
#include "runtime/device/cpu/machine.h"

namespace sartor::codegen::cpu {

KernelCompiler::KernelCompiler(const CodeContext &context) : max_helpers_(available_cpus() - 1) {
  prepare_for_lowering(context);
}

KernelCompiler::~KernelCompiler() {
  std::scoped_lock lock(mutex_);
  waiting_.clear();
  is_closed_ = true;
  has_news_.notify_all();
}

size_t KernelCompiler::add(std::unique_ptr<Code> kernel, int64_t cost) {
  std::scoped_lock lock(mutex_);
  jobs_.push_back({std::move(kernel), cost});
  waiting_.push_back(&jobs_.back());
  has_news_.notify_one();
  // The first kernel may be the only one, which `finish` compiles sooner than a new thread would.
  if (jobs_.size() > 1 && waiting_.size() > idle_helpers_ && helpers_.size() < max_helpers_)
    helpers_.push_back(std::async(std::launch::async | std::launch::deferred, [this] { work(); }));
  return jobs_.size() - 1;
}

void KernelCompiler::cancel(size_t job) {
  std::scoped_lock lock(mutex_);
  if (std::erase(waiting_, &jobs_[job]) > 0) jobs_[job].kernel.reset();
}

std::vector<std::string> KernelCompiler::finish() {
  if (jobs_.empty()) return {};
  {
    std::scoped_lock lock(mutex_);
    is_closed_ = true;
    has_news_.notify_all();
  }
  work();
  for (std::future<void> &helper : helpers_) helper.get();
  std::vector<std::string> objects;
  objects.reserve(jobs_.size());
  for (Job &job : jobs_) objects.push_back(std::move(job.object));
  return objects;
}

KernelCompiler::Job *KernelCompiler::next_job() {
  std::unique_lock lock(mutex_);
  ++idle_helpers_;
  has_news_.wait(lock, [&] { return is_closed_ || !waiting_.empty(); });
  --idle_helpers_;
  if (waiting_.empty()) return nullptr;
  auto costliest = std::ranges::max_element(waiting_, {}, &Job::cost);
  Job *job = *costliest;
  waiting_.erase(costliest);
  return job;
}

void KernelCompiler::work() {
  KernelLowering lowering;
  while (Job *job = next_job()) {
    job->object = lowering.compile(*job->kernel);
    job->kernel.reset();
  }
}

} // namespace sartor::codegen::cpu
