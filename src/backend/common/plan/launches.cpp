#include "backend/common/plan/launches.h"

#include "support/message.h"

#include <atomic>
#include <future>

namespace sartor::codegen {

std::unique_ptr<plan::KernelInfoT> kernel_info(std::string_view method, const TensorType &result) {
  auto info = std::make_unique<plan::KernelInfoT>();
  info->method = method;
  info->result = result.str();
  return info;
}

void add_run_errors(const std::vector<RunError> &run_errors, SizeTable &sizes,
                    plan::LaunchT &launch) {
  for (const RunError &run_error : run_errors) {
    plan::RunErrorT &entry = *launch.run_errors.emplace_back(std::make_unique<plan::RunErrorT>());
    entry.source_loc = run_error.source_loc.str();
    entry.rule = run_error.rule;
    entry.limit_size = sizes(run_error.limit);
    entry.is_real = run_error.is_real;
  }
}

void add_launches(const Generated &generated, const Node &node, BufferTable &buffers, Steps &steps,
                  const std::vector<Tensor> &borrowed) {
  FusionGroup fusion_group(node);
  const std::vector<Tensor> &theirs = generated.tensors;
  std::vector<Tensor> ours = joined(tensors_of(fusion_group), borrowed);
  auto own = [&](const Tensor &tensor) {
    auto place = std::ranges::find(theirs, id_of(tensor), id_of);
    return place == theirs.end() ? tensor : outside_group(ours[place - theirs.begin()], node);
  };
  std::map<int, int> workspaces;
  int tick = buffers.ticks();
  auto number_of = [&](KernelBuffer buffer) {
    if (const auto *tensor = std::get_if<Tensor>(&buffer)) return buffers.of(own(*tensor));
    if (const auto *workspace = std::get_if<Workspace>(&buffer)) {
      auto [entry, is_new] = workspaces.try_emplace(workspace->number);
      if (is_new) entry->second = buffers.add(TensorType{DType::uint8, {workspace->bytes}});
      return entry->second;
    }
    auto &data = std::get<ConstantData>(buffer);
    for (Tensor &source : data.sources) source = own(source);
    return buffers.add(data);
  };
  for (const LaunchTemplate &launch_template : generated.launch_templates) {
    plan::LaunchT launch = launch_template.launch;
    plan::KernelInfoT &info = *launch.info;
    for (const SourceLoc &node : source_locs_of(fusion_group)) info.nodes.push_back(node.str());
    launch.label = message(info.method, " ", info.result, info.arithmetic.empty() ? "" : " in ",
                           info.arithmetic, ": ", join(info.nodes));
    for (const KernelBuffer &buffer : launch_template.buffers)
      launch.buffers.push_back(number_of(buffer));
    if (launch.weights >= 0) launch.weights = launch.buffers[launch.weights];
    if (launch.part_of != 0) launch.part_of = tick;
    std::vector<int> used = launch.buffers;
    buffers.use(used, add_step(steps, std::move(launch)));
  }
}

void in_parallel(size_t count, int cpus, const std::function<void(size_t)> &work) {
  std::atomic<size_t> next = 0;
  auto run_worker = [&] {
    for (size_t i = next++; i < count; i = next++) work(i);
  };
  std::vector<std::future<void>> helpers;
  for (size_t threads = std::min<size_t>(cpus, count); helpers.size() + 1 < threads;)
    helpers.push_back(std::async(std::launch::async | std::launch::deferred, run_worker));
  run_worker();
  for (std::future<void> &helper : helpers) helper.get();
}

} // namespace sartor::codegen
