#include "cpu/backend.h"

#include "base/message.h"
#include "cpu/buffer_table.h"
#include "cpu/generators.h"
#include "cpu/machine_code.h"
#include "passes/roles.h"
#include "runtime/kernel_image.h"
#include "runtime/machine.h"

#include <future>

namespace sartor::cpu {
namespace {

using Steps = std::vector<std::unique_ptr<plan::StepT>>;

template <typename Action>
void add_step(Steps &steps, Action action) {
  steps.emplace_back(std::make_unique<plan::StepT>())->action.Set(std::move(action));
}

void generate_anchored(Kernel &kernel, const Node &anchor) {
  if (auto op = anchor.as<ops::Reduce>()) return generate_reduction(kernel, *op);
  if (auto op = anchor.as<ops::Cumulate>()) return generate_cumulative(kernel, *op);
  if (auto op = anchor.as<ops::Softmax>()) return generate_softmax(kernel, *op);
  if (auto op = anchor.as<ops::Standardize>()) return generate_standardize(kernel, *op);
  if (auto op = anchor.as<ops::BatchMatmul>()) return generate_matmul(kernel, *op);
  auto op = anchor.as<ops::Convolve>();
  bool mixes_channels =
      op && (op->groups == 1 || op->weights.dim(0) != op->groups || op->weights.dim(1) != 1);
  if (mixes_channels)
    generate_convolution(kernel, anchor);
  else
    generate_channelwise_window(kernel, anchor);
}

/// The region's core and result, and the source nodes that it computes.
std::string label_of(const Region &region) {
  std::vector<std::string> origins;
  for (const Node &node : region.stitched.regions()[0].nodes())
    if (role_of(node) != Role::outside && role_of(node) != Role::view &&
        !contains(origins, node.origin()))
      origins.push_back(node.origin());
  if (origins.empty()) origins.push_back(region.stitched.origin());
  return message(region.core ? region.core->def().name : "loop", " ", region.computed.type(), ": ",
                 join(origins));
}

class Lowering {
public:
  explicit Lowering(const Target &target) : target_(target) {}

  Executable run(const Graph &graph) {
    plan_.features = {target_.feature};
    bind_ports(body_of(graph));
    lower_block(body_of(graph), plan_.steps);

    // Packing is bound by memory, and compiling is not, so they go on side by side.
    auto constants = std::async(std::launch::async | std::launch::deferred,
                                [&] { return buffers_.write_constants(); });
    LinkedImage image = link_kernels(compile_kernels(kernels_, target_, available_cpus()), target_);
    plan_.kernel_offsets = image.kernel_offsets;

    flatbuffers::FlatBufferBuilder builder;
    builder.Finish(plan::Plan::Pack(builder, &plan_));
    return {{builder.GetBufferPointer(), builder.GetBufferPointer() + builder.GetSize()},
            std::move(image.bytes),
            constants.get()};
  }

private:
  int add_port(std::vector<std::unique_ptr<plan::PortT>> &ports, plan::Storage storage,
               const std::string &name, const TensorType &type) {
    plan::PortT &port = *ports.emplace_back(std::make_unique<plan::PortT>());
    port.name = name;
    port.type = type.str();
    for (const Dim &size : type.shape) port.shape_sizes.push_back(sizes_(size));
    return buffers_.add(type, storage, std::ssize(ports) - 1);
  }

  void bind_ports(const Block &body) {
    for (const Node &node : body.nodes()) {
      if (auto input = node.as<ops::Input>())
        buffers_.bind(node.result(), add_port(plan_.inputs, plan::Storage::Input, input->name,
                                              node.result().type()));
      if (auto output = node.as<ops::Output>()) {
        int buffer =
            add_port(plan_.outputs, plan::Storage::Output, output->name, output->value.type());
        output_buffers_[node.id()] = buffer;
        // A kernel writes straight into the caller's array.
        if (match<ops::Stitched>(output->value)) buffers_.bind(output->value, buffer);
      }
    }
  }

  void lower_block(const Block &block, Steps &steps) {
    for (const Node &node : block.nodes()) {
      if (auto check = node.as<ops::Check>())
        lower_check(*check, node.origin(), steps);
      else if (auto loop = node.as<ops::WhileLoop>())
        lower_loop(*loop, node.results(), steps);
      else if (auto output = node.as<ops::Output>())
        copy(buffers_.of(output->value), output_buffers_.at(node.id()), steps);
      else if (node.is<ops::Stitched>())
        in_context(node.origin(), [&] { lower_region(Region(node), steps); });
      else if (!node.is<ops::Input>() && !node.is<ops::Constant>())
        fail("internal error: ", node.def().name, " was not stitched");
    }
  }

  void lower_check(const ops::Check &op, const std::string &origin, Steps &steps) {
    plan::CheckT check;
    check.relation = static_cast<uint8_t>(op.relation);
    check.a_size = sizes_(op.a);
    check.b_size = sizes_(op.b);
    check.origin = origin;
    check.rule = op.rule;
    if (&steps == &plan_.steps)
      plan_.checks.push_back(std::make_unique<plan::CheckT>(check));
    else
      add_step(steps, std::move(check));
  }

  void copy(int source, int target, Steps &steps) {
    if (source == target) return;
    plan::CopyT step;
    step.source = source;
    step.target = target;
    add_step(steps, step);
    buffers_.use({source, target});
  }

  /// The carried values have one buffer each, which serves as argument and as result.
  void lower_loop(const ops::WhileLoop &op, const std::vector<Tensor> &results, Steps &steps) {
    std::vector<int> carried;
    for (size_t i = 0; i < results.size(); ++i) {
      carried.push_back(buffers_.of(results[i]));
      buffers_.bind(op.condition.arguments()[i], carried[i]);
      buffers_.bind(op.body.arguments()[i], carried[i]);
      copy(buffers_.of(op.initial[i]), carried[i], steps);
    }
    plan::LoopT loop;
    buffers_.repeating([&] {
      lower_block(op.condition, loop.condition);
      loop.flag = buffers_.of(op.condition.results()[0]);
      buffers_.use({loop.flag});
      lower_block(op.body, loop.body);
      std::vector<int> next;
      for (const Tensor &result : op.body.results()) {
        int buffer = buffers_.of(result);
        // A carried value that changes places is set aside before its own buffer is written.
        bool moves = contains(carried, buffer) && buffer != carried[next.size()];
        next.push_back(moves ? buffers_.add(result.type()) : buffer);
        copy(buffer, next.back(), loop.body);
      }
      for (size_t i = 0; i < next.size(); ++i) copy(next[i], carried[i], loop.body);
    });
    add_step(steps, std::move(loop));
  }

  void lower_region(const Region &region, Steps &steps) {
    if (element_count(region.computed.shape()) == 0) return;
    if (region.core && is_anchor(role_of(*region.core)))
      return launch(region, steps,
                    [&](Kernel &kernel) { generate_anchored(kernel, *region.core); });
    for (const Piece &piece : pieces_of(region))
      launch(region, steps, [&](Kernel &kernel) { generate_loop(kernel, piece); });
    if (auto op = region.core ? region.core->as<ops::Deposit>() : std::nullopt)
      launch(region, steps, [&](Kernel &kernel) { generate_scatter(kernel, *op); });
  }

  void launch(const Region &region, Steps &steps, const std::function<void(Kernel &)> &generate) {
    auto code = std::make_unique<Code>(context_);
    Kernel kernel(*code, target_, region);
    generate(kernel);
    plan::LaunchT step;
    for (KernelBuffer &buffer : kernel.buffers) {
      const auto *tensor = std::get_if<Tensor>(&buffer);
      step.buffers.push_back(tensor ? buffers_.of(*tensor)
                                    : buffers_.add(std::move(std::get<ConstantData>(buffer))));
    }
    buffers_.use(step.buffers);
    for (const Dim &size : code->size_arguments()) step.argument_sizes.push_back(sizes_(size));
    step.tiles_size = sizes_(kernel.tiles * Dim::min(element_count(region.computed.shape()), 1));
    step.scratch_size = sizes_(kernel.scratch_bytes + scratch_header_bytes);
    step.cost_size = sizes_(kernel.cycles);
    for (const Fault &fault : kernel.faults) {
      plan::FaultT &entry = *step.faults.emplace_back(std::make_unique<plan::FaultT>());
      entry.origin = fault.origin;
      entry.rule = fault.rule;
      entry.limit_size = sizes_(fault.limit);
    }
    step.label = label_of(region);
    auto [entry, is_new] =
        kernel_numbers_.try_emplace(code->finish(), static_cast<int>(kernels_.size()));
    step.kernel = entry->second;
    if (is_new) kernels_.push_back(std::move(code));
    add_step(steps, std::move(step));
  }

  const Target &target_;
  plan::PlanT plan_;
  SizeTable sizes_{plan_};
  BufferTable buffers_{plan_, sizes_};
  std::unordered_map<const void *, int> output_buffers_;
  CodeContext context_;
  std::vector<std::unique_ptr<Code>> kernels_;
  std::unordered_map<std::string, int> kernel_numbers_;
};

} // namespace

bool has_generator(const Node &composite) {
  auto softmax = composite.as<ops::Softmax>();
  return composite.is<ops::Standardize>() ||
         (softmax && normalize_axis(softmax->axis, softmax->x.rank()) == softmax->x.rank() - 1);
}

Executable lower(const Graph &graph, const Target &target) { return Lowering(target).run(graph); }

} // namespace sartor::cpu
