// Loads a plan and serves runs of it, each with an executor of its own.
#include "runtime/executable.h"

#include "base/dim_parser.h"
#include "base/message.h"
#include "runtime/engine.h"
#include "runtime/executor.h"
#include "runtime/machine.h"

#include <mutex>

namespace sartor {
namespace {

constexpr int max_threads = 1024;

const plan::Plan &checked_plan(const std::vector<uint8_t> &bytes) {
  constexpr flatbuffers::uoffset_t max_depth = 256;
  flatbuffers::Verifier verifier(bytes.data(), bytes.size(), max_depth, UINT32_MAX);
  if (!plan::VerifyPlanBuffer(verifier)) fail("expected a plan, got damaged bytes");
  const plan::Plan &plan = *plan::GetPlan(bytes.data());
  for (const flatbuffers::String *feature : *plan.features())
    if (!machine_has(feature->string_view()))
      fail("the program needs a CPU with ", feature->str(), ", and this one lacks it");
  return plan;
}

std::vector<Port> read_ports(const flatbuffers::Vector<flatbuffers::Offset<plan::Port>> &stored) {
  std::vector<Port> ports;
  for (const plan::Port *port : stored)
    ports.push_back({port->name()->str(), parse_tensor_type(port->type()->string_view())});
  return ports;
}

class PlanEngine : public Engine {
public:
  PlanEngine(Executable executable, std::shared_ptr<ThreadPool> pool, LaunchObserver observer)
      : executable_(std::move(executable)),
        loaded_{checked_plan(executable_.plan), KernelImage(executable_.image),
                executable_.constants.bytes(), std::move(pool), std::move(observer)} {
    inputs = read_ports(*loaded_.plan.inputs());
    outputs = read_ports(*loaded_.plan.outputs());
  }

  NamedValues run(const NamedValues &values) override {
    BoundInputs bound = bind_inputs(inputs, values);
    // An executor goes back to the shelf after a failed run too.
    auto shelve = [this](Executor *executor) {
      std::scoped_lock lock(mutex_);
      idle_.emplace_back(executor);
    };
    std::unique_ptr<Executor, decltype(shelve)> executor(take_executor().release(), shelve);
    return executor->run(bound, outputs);
  }

private:
  std::unique_ptr<Executor> take_executor() {
    std::scoped_lock lock(mutex_);
    if (idle_.empty()) return std::make_unique<Executor>(loaded_);
    std::unique_ptr<Executor> executor = std::move(idle_.back());
    idle_.pop_back();
    return executor;
  }

  Executable executable_;
  LoadedPlan loaded_;
  std::mutex mutex_;
  std::vector<std::unique_ptr<Executor>> idle_;
};

} // namespace

std::shared_ptr<ThreadPool> make_thread_pool(int threads) {
  if (threads < 0 || threads > max_threads)
    fail("threads must be from 0 to ", max_threads, ", got ", threads);
  return std::make_shared<ThreadPool>(threads ? threads : available_cpus());
}

std::shared_ptr<Engine> load_executable(Executable executable, std::shared_ptr<ThreadPool> pool,
                                        LaunchObserver observer) {
  return std::make_shared<PlanEngine>(std::move(executable), std::move(pool), std::move(observer));
}

} // namespace sartor
