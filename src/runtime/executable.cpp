// Loads a plan and serves runs of it, each with an executor of its own.
#include "runtime/executable.h"

#include "base/dim_parser.h"
#include "base/message.h"
#include "runtime/engine.h"
#include "runtime/executor.h"
#include "runtime/machine.h"
#include "runtime/shelf.h"

namespace sartor {
namespace {

const plan::Plan &checked_plan(const Executable &executable) {
  constexpr flatbuffers::uoffset_t max_depth = 256;
  std::string_view bytes = executable.plan.view;
  flatbuffers::Verifier verifier(reinterpret_cast<const uint8_t *>(bytes.data()), bytes.size(),
                                 max_depth, UINT32_MAX);
  if (!plan::VerifyPlanBuffer(verifier)) fail("expected a plan, got damaged bytes");
  return *plan::GetPlan(bytes.data());
}

std::vector<std::string> missing_features(const plan::Plan &plan) {
  std::vector<std::string> missing;
  for (const flatbuffers::String *feature : *plan.features())
    if (std::string_view name = feature->string_view();
        name != ranks_feature && name != updates_feature && !machine_has(name))
      missing.emplace_back(name);
  return missing;
}

std::vector<Port> read_ports(const flatbuffers::Vector<flatbuffers::Offset<plan::Port>> &stored) {
  std::vector<Port> ports;
  for (const plan::Port *port : stored)
    ports.push_back({port->name()->str(), parse_tensor_type(port->type()->string_view())});
  return ports;
}

class PlanEngine : public Engine {
public:
  PlanEngine(Executable executable, SharedPool pool, LaunchObserver observer)
      : executable_(std::move(executable)),
        loaded_{checked_plan(executable_), KernelImage(executable_.image.view),
                executable_.constants.bytes(), std::move(pool), std::move(observer)},
        missing_(missing_features(loaded_.plan)) {
    for (const plan::Buffer *buffer : *loaded_.plan.buffers())
      if (buffer->is_looked_up())
        expect_scattered_reads(loaded_.constants + buffer->position(),
                               loaded_.plan.sizes()->Get(buffer->bytes_size())->a());
    inputs = read_ports(*loaded_.plan.inputs());
    outputs = read_ports(*loaded_.plan.outputs());
  }

  void run(std::span<const InputValue> values, OutputSink &sink) override {
    if (!missing_.empty())
      fail("the program needs a CPU with ", join(missing_), ", and this one lacks it");
    Symbols symbols = bind_inputs(inputs, values);
    executors_.borrow(loaded_, outputs)->run(values, symbols, sink);
  }

private:
  Executable executable_;
  LoadedPlan loaded_;
  std::vector<std::string> missing_;
  Shelf<Executor> executors_;
};

} // namespace

std::vector<std::string> missing_features(const Executable &executable) {
  return missing_features(checked_plan(executable));
}

std::shared_ptr<Engine> load_executable(Executable executable, SharedPool pool,
                                        LaunchObserver observer) {
  return std::make_shared<PlanEngine>(std::move(executable), std::move(pool), std::move(observer));
}

} // namespace sartor
