#include "backend/cpu/llvm/kernel_compiler.h"

#include "backend/cpu/llvm/lowering.h"
#include "runtime/device/cpu/machine.h"

namespace sartor::codegen::cpu {

KernelCompiler::KernelCompiler(const CodeContext &context)
    : context_(context), max_helpers_(available_cpus() - 1) {
  prepare_for_lowering(context);
}

KernelCompiler::~KernelCompiler() {
  std::scoped_lock lock(mutex_);
  begun_ = jobs_.size();
  is_closed_ = true;
  has_news_.notify_all();
}

void KernelCompiler::add(std::unique_ptr<Code> kernel) {
  std::scoped_lock lock(mutex_);
  jobs_.push_back({std::move(kernel)});
  has_news_.notify_one();
  // The first kernel may be the only one, which `finish` compiles sooner than a new thread would.
  if (jobs_.size() > 1 && jobs_.size() - begun_ > idle_helpers_ && helpers_.size() < max_helpers_)
    helpers_.push_back(std::async(std::launch::async | std::launch::deferred, [this] { work(); }));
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
  has_news_.wait(lock, [&] { return is_closed_ || begun_ < jobs_.size(); });
  --idle_helpers_;
  return begun_ < jobs_.size() ? &jobs_[begun_++] : nullptr;
}

void KernelCompiler::work() {
  KernelLowering lowering(context_);
  while (Job *job = next_job()) {
    job->object = lowering.compile(*job->kernel);
    job->kernel.reset();
  }
}

} // namespace sartor::codegen::cpu
