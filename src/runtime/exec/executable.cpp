// Loads a plan and runs it. Concurrent runs each borrow their own executor.
#include "runtime/exec/executable.h"

#include "runtime/device/cpu/machine.h"
#include "runtime/device/device.h"
#include "runtime/exec/engine.h"
#include "runtime/exec/executor.h"
#include "runtime/memory/object_pool.h"
#include "runtime/memory/weight_store.h"
#include "support/io/mapped_file.h"
#include "support/shape/dim_parser.h"
#include "support/warning.h"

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
        !contains(std::array{ranks_feature, updates_feature, scatters_feature, appends_feature,
                             real_fft_feature, vulkan_feature},
                  name) &&
        !machine_has(name))
      missing.emplace_back(name);
  return missing;
}

/// Why this process cannot run the plan's CPU kernels, or an empty string once it can.
std::string enable_features(const plan::Plan &plan) {
  if (std::vector<std::string> missing = missing_features(plan); !missing.empty())
    return message("the program needs a CPU with ", join(missing), ", and this one lacks it");
  for (const flatbuffers::String *feature : *plan.features())
    if (feature->string_view() == "amx")
      if (std::string refusal = request_amx(); !refusal.empty())
        return message("the program needs AMX, and Linux refused this process its use: ", refusal);
  return {};
}

std::vector<Port> read_ports(const flatbuffers::Vector<flatbuffers::Offset<plan::Port>> &stored) {
  std::vector<Port> ports;
  for (const plan::Port *port : stored)
    ports.push_back({port->name()->str(), parse_tensor_type(port->type()->string_view())});
  return ports;
}

KernelPlacement describe_kernel(const plan::Launch &launch) {
  KernelPlacement entry;
  entry.kernel = launch.label()->str();
  if (const plan::KernelInfo *info = launch.info()) {
    entry.method = info->method()->str();
    for (const flatbuffers::String *node : *info->nodes()) entry.nodes.push_back(node->str());
    entry.arithmetic = flatbuffers::GetString(info->arithmetic());
  }
  return entry;
}

KernelPlacement describe_kernel(const plan::RuntimeOp &runtime_op) {
  KernelPlacement entry;
  entry.method = runtime_op.name()->str();
  entry.nodes = {runtime_op.source_loc()->str()};
  entry.kernel = message(entry.method, ": ", entry.nodes[0]);
  return entry;
}

/// The bytes of each buffer that is a constant; empty for the others. The plan must be checked.
std::vector<SharedBytes> constants_by_buffer(const Executable &executable) {
  const plan::Plan &plan = *plan::GetPlan(executable.plan.view.data());
  std::vector<SharedBytes> constants;
  for (const plan::Buffer *buffer : *plan.buffers()) {
    SharedBytes &constant = constants.emplace_back();
    if (buffer->storage() != plan::Storage::Constant) continue;
    if (buffer->weight() >= std::ssize(executable.weights))
      fail("expected more than ", buffer->weight(), " weights for the plan, got ",
           executable.weights.size());
    constant = buffer->weight() < 0 ? executable.constants : executable.weights[buffer->weight()];
    size_t offset = buffer->position(), bytes = plan.sizes()->Get(buffer->bytes_size())->a();
    if (offset > constant.view.size() || bytes > constant.view.size() - offset)
      fail("expected a constant within ", constant.view.size(), " bytes, got ", bytes, " bytes at ",
           offset);
    constant.view = constant.view.substr(offset, bytes);
  }
  return constants;
}

void add_placements(const flatbuffers::Vector<flatbuffers::Offset<plan::Step>> &steps,
                    std::vector<KernelPlacement> &all) {
  for (const plan::Step *step : steps) {
    auto add = [&](KernelPlacement entry) {
      entry.device = step->device() == plan::Device::Cpu ? "cpu" : "vulkan";
      entry.reason = flatbuffers::GetString(step->reason());
      all.push_back(std::move(entry));
    };
    if (const plan::Launch *launch = step->action_as_Launch()) add(describe_kernel(*launch));
    if (const plan::RuntimeOp *call = step->action_as_RuntimeOp()) add(describe_kernel(*call));
    if (const plan::Branch *branch = step->action_as_Branch())
      for (const auto *path : {branch->when_true(), branch->when_false()})
        add_placements(*path, all);
    if (const plan::Loop *loop = step->action_as_Loop())
      for (const auto *part : {loop->condition(), loop->body()}) add_placements(*part, all);
  }
}

void report_fallbacks(const Executable &executable, const hal::Device &gpu) {
  std::map<std::string, std::vector<std::string>> by_reason;
  for (const KernelPlacement &entry : placement_of(executable))
    if (!entry.reason.empty()) by_reason[entry.reason].push_back(entry.kernel);
  for (const auto &[reason, kernels] : by_reason)
    warn(gpu.info().name, " leaves ", kernels.size(), kernels.size() == 1 ? " kernel" : " kernels",
         " to the CPU, since ", reason, "; the first is ", kernels[0]);
}

/// A tied embedding shares its weight with a matmul, which reads all of it.
void advise_on_tables(const plan::Plan &plan, const std::vector<SharedBytes> &constants) {
  auto is_looked_up = [&](size_t i) { return plan.buffers()->Get(i)->is_looked_up(); };
  for (size_t i = 0; i < constants.size(); ++i) {
    bool is_scattered = is_looked_up(i);
    for (size_t other = 0; is_scattered && other < constants.size(); ++other)
      is_scattered = is_looked_up(other) || constants[other].bytes() != constants[i].bytes();
    if (is_scattered) expect_scattered_reads(constants[i].bytes(), std::ssize(constants[i].view));
  }
}

class PlanEngine : public Engine {
public:
  PlanEngine(Executable executable, SharedPool pool, LaunchObserver observer, hal::Device *gpu)
      : executable_(std::move(executable)), gpu_(gpu),
        loaded_{checked_plan(executable_), KernelImage(executable_.image.view),
                constants_by_buffer(executable_), std::move(pool), std::move(observer)},
        unsupported_reason_(gpu_unsupported_reason(executable_, gpu)) {
    if (std::string reason = enable_features(loaded_.plan); !reason.empty())
      unsupported_reason_ = reason;
    if (gpu && unsupported_reason_.empty()) {
      report_fallbacks(executable_, *gpu);
      loaded_.device_plan = gpu->load(loaded_.plan, loaded_.constants);
      if (!gpu->shares_addresses()) loaded_.guarded_side.reset();
    }
    advise_on_tables(loaded_.plan, loaded_.constants);
    inputs = read_ports(*loaded_.plan.inputs());
    outputs = read_ports(*loaded_.plan.outputs());
  }

  void run(std::span<const InputValue> values, OutputSink &sink) override {
    if (!unsupported_reason_.empty()) fail(unsupported_reason_);
    if (gpu_) gpu_->expect_usable();
    Symbols symbols = bind_inputs(inputs, values);
    executors_.borrow(loaded_, outputs)->run(values, symbols, sink);
  }

private:
  Executable executable_;
  const hal::Device *gpu_;
  LoadedPlan loaded_;
  /// Why the plan cannot run on this machine; empty if it can.
  std::string unsupported_reason_;
  ObjectPool<Executor> executors_;
};

} // namespace

void intern_constants(Executable &executable) {
  executable.constants = intern_weight(std::move(executable.constants));
  for (SharedBytes &weight : executable.weights) weight = intern_weight(std::move(weight));
}

std::vector<std::string> missing_features(const Executable &executable) {
  return missing_features(checked_plan(executable));
}

std::shared_ptr<Engine> load_executable(Executable executable, SharedPool pool,
                                        LaunchObserver observer, hal::Device *gpu) {
  return std::make_shared<PlanEngine>(std::move(executable), std::move(pool), std::move(observer),
                                      gpu);
}

bool is_for_gpu(const Executable &executable) {
  return std::ranges::any_of(
      *checked_plan(executable).features(),
      [](const flatbuffers::String *name) { return name->string_view() == vulkan_feature; });
}

std::vector<KernelPlacement> placement_of(const Executable &executable) {
  std::vector<KernelPlacement> all;
  add_placements(*checked_plan(executable).steps(), all);
  return all;
}

std::string gpu_unsupported_reason(const Executable &executable, const hal::Device *gpu) {
  if (!is_for_gpu(executable)) return {};
  if (!gpu)
    return "the program needs a Vulkan device, and this machine has none that Sartor can use";
  std::vector<std::string> missing = gpu->missing_features(checked_plan(executable));
  if (missing.empty()) return {};
  return message("the program needs a GPU with ", join(missing), ", got ", gpu->info().name, " (",
                 gpu->info().model, "), which lacks it");
}

} // namespace sartor
