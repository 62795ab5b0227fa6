#include "backend/common/plan/schedule.h"

#include "backend/common/fusion_group.h"
#include "graph/rules.h"
#include "passes/fusion/roles.h"
#include "passes/fusion/staging.h"
#include "runtime/exec/executable.h"
#include "runtime/exec/guards.h"
#include "runtime/state/variables.h"
#include "support/shape/polynomial.h"

namespace sartor::codegen {
namespace {

bool computes(const Node &node) { return is_kernel(node) || node.def().traits.runtime_op; }

/// Whether the node is a barrier that no other node may be reordered across.
bool keeps_order(const Node &node) {
  if (auto check = node.as<ops::Check>())
    return depends_on_data(check->a) || depends_on_data(check->b);
  return !computes(node) && !node.is<ops::Input>() && !node.is<ops::Constant>() &&
         !node.is<ops::Output>();
}

class Scheduler {
public:
  Scheduler(const Launcher &launcher, PlanBuilder &plan_builder)
      : builder_(plan_builder), plan_(plan_builder.plan), sizes_(plan_builder.sizes),
        buffers_(plan_builder.buffers), launcher_(launcher) {}

  void bind_ports(const Block &body) {
    for (const Node &node : body.nodes()) {
      if (auto input = node.as<ops::Input>())
        buffers_.bind(node.result(), add_port(plan_.inputs, plan::Storage::Input, input->name,
                                              node.result().type()));
      if (auto output = node.as<ops::Output>()) {
        int buffer =
            add_port(plan_.outputs, plan::Storage::Output, output->name, output->value.type());
        output_buffers_[node.id()] = buffer;
        if (writes_output(*output)) buffers_.bind(output->value, buffer);
      }
    }
  }

  void bind_updates(const Block &body) {
    if (updates_.variables.empty()) return;
    builder_.require(updates_feature);
    for (const Node &node : body.nodes()) {
      auto update = updates_.variables.find(node.id());
      if (update == updates_.variables.end()) continue;
      int buffer = output_buffers_.at(update->second.id());
      buffers_.bind(node.result(), buffer);
      plan_.outputs[plan_.buffers[buffer]->position]->updates = true;
    }
  }

  void add_block(const Block &block, Steps &steps) {
    for (const Node &node : is_on_cpu() ? in_order(block) : in_stages(block)) {
      if (computes(node))
        add_computation(node, steps);
      else if (auto check = node.as<ops::Check>())
        add_check(*check, node.source_loc(), steps);
      else if (auto failure = node.as<ops::Failure>())
        add_check({relation_name(Relation::equal), 0, 1, failure->reason}, node.source_loc(),
                  steps);
      else if (auto binder = node.as<ops::Bind>())
        add_bind(*binder, node.source_loc(), steps);
      else if (node.is<ops::Cond>())
        add_branch(node, steps);
      else if (node.is<ops::WhileLoop>())
        add_loop(node, steps);
      else if (auto output = node.as<ops::Output>())
        copy(source_for(output->value, output_buffers_.at(node.id())),
             output_buffers_.at(node.id()), steps);
      else if (!node.is<ops::Input>() && !node.is<ops::Constant>())
        fail("internal error: ", node.def().name, " was not stitched");
    }
  }

private:
  bool is_on_cpu() const { return launcher_.device == plan::Device::Cpu; }

  /// Whether `x` is free to be computed in a buffer that is laid out before the run.
  bool can_be_placed(const Tensor &x) const {
    return is_on_cpu() && x.type().is_tensor() && !depends_on_data(element_count(x.shape())) &&
           !updates_.reuses.contains(id_of(x));
  }

  /// Whether the value's producer writes straight into the caller's array.
  bool writes_output(const ops::Output &output) const {
    std::optional<Node> source = producer_of(output.value);
    if (!source) return false;
    if (is_kernel(*source)) return launcher_.place(*source).device == buffers_.device;
    // A variable is overwritten in place only by steps that cannot fail, such as a final copy.
    return (source->is<ops::Cond>() || source->is<ops::WhileLoop>()) &&
           !variable_of_port(output.name) && can_be_placed(output.value);
  }

  std::vector<Node> in_order(const Block &block) const {
    std::vector<Node> nodes = block.nodes();
    auto order = nodes.empty() ? updates_.orders.end() : updates_.orders.find(nodes[0].id());
    return order == updates_.orders.end() ? nodes : order->second;
  }

  void bind_reuses(const Node &node) {
    for (const Tensor &result : node.results())
      if (auto old = updates_.reuses.find(id_of(result)); old != updates_.reuses.end())
        buffers_.bind(result, buffers_.of(old->second));
  }

  /// The block's nodes, ordered to switch devices as seldom as possible.
  std::vector<Node> in_stages(const Block &block) const {
    std::vector<Node> nodes = block.nodes(), ordered;
    for (auto first = nodes.begin(); first != nodes.end();) {
      auto end = std::find_if(first, nodes.end(), keeps_order);
      std::vector<StagedNode> staged;
      std::unordered_map<const void *, int64_t> numbers;
      for (const Node &node : std::span(first, end)) {
        staged.push_back({computes(node) && launcher_.place(node).device != plan::Device::Cpu, {}});
        for (const Tensor &x : inputs_of(node))
          if (auto source = numbers.find(id_of(x)); source != numbers.end())
            staged.back().needs.push_back(source->second);
        for (const Tensor &x : node.results()) numbers[id_of(x)] = std::ssize(staged) - 1;
      }
      Ints stages = assign_stages(staged), order = axis_range(0, end - first);
      std::ranges::stable_sort(order, {}, [&](int64_t i) { return stages[i]; });
      for (int64_t i : order) ordered.push_back(first[i]);
      if (end != nodes.end()) ordered.push_back(*end++);
      first = end;
    }
    return ordered;
  }

  /// Copies `x` to `device`, unless it is a constant or is already there.
  void bring(const Tensor &x, plan::Device device, Steps &steps) {
    buffers_.device = device;
    std::optional<int> holder = buffers_.holder_of(x);
    if (!holder || buffers_.device_of(*holder) == device || match<ops::Constant>(x)) return;
    int buffer = buffers_.add(x.type(), true);
    copy(*holder, buffer, steps);
    buffers_.bind(x, buffer);
    brought_.emplace_back(x, buffer);
  }

  int on_host(const Tensor &x, Steps &steps) {
    bring(x, plan::Device::Cpu, steps);
    return buffers_.of(x);
  }

  /// The buffer from which to copy `x` into `target`.
  int source_for(const Tensor &x, int target) {
    buffers_.device = buffers_.device_of(target);
    std::optional<int> holder = match<ops::Constant>(x) ? std::nullopt : buffers_.holder_of(x);
    return holder ? *holder : buffers_.of(x);
  }

  /// Runs `add_steps` for a branch or a loop. The device copies that those steps make are forgotten
  /// afterwards, since the steps may be skipped or repeated.
  void in_own_scope(const std::function<void()> &add_steps) {
    size_t known = brought_.size();
    add_steps();
    for (; brought_.size() > known; brought_.pop_back())
      buffers_.unbind(brought_.back().first, brought_.back().second);
  }

  void add_computation(const Node &node, Steps &steps) {
    Placement placement = launcher_.place(node);
    for (const Tensor &x : inputs_of(node)) bring(x, placement.device, steps);
    buffers_.device = placement.device;
    bind_reuses(node);
    size_t first = steps.size();
    if (node.def().traits.runtime_op && placement.device == plan::Device::Cpu)
      add_runtime_op(node, steps);
    else
      in_context(node.source_loc(), [&] { launcher_.lower(node, steps); });
    for (const auto &step : steps | std::views::drop(first)) {
      step->device = placement.device;
      step->reason = placement.reason;
    }
  }

  std::vector<int> shape_sizes(const TensorType &type) {
    return sizes_(type.is_tensor() ? type.shape : Shape{});
  }

  int add_port(std::vector<std::unique_ptr<plan::PortT>> &ports, plan::Storage storage,
               const std::string &name, const TensorType &type) {
    plan::PortT &port = *ports.emplace_back(std::make_unique<plan::PortT>());
    port.name = name;
    port.type = type.str();
    port.shape_sizes = shape_sizes(type);
    bool is_resident =
        variable_of_port(name) && stays_on_device(type.dtype, evaluate(type.shape, {}));
    buffers_.device = is_resident ? launcher_.device : plan::Device::Cpu;
    return buffers_.add(type, storage, std::ssize(ports) - 1);
  }

  void add_check(const ops::Check &op, const SourceLoc &source_loc, Steps &steps) {
    plan::CheckT check;
    check.relation = static_cast<uint8_t>(parse_relation(op.relation));
    check.a_size = sizes_(op.a);
    check.b_size = sizes_(op.b);
    check.source_loc = source_loc.str();
    check.rule = op.rule;
    // A check after the guard of a guessed rank may fail only because the guess is wrong, so it
    // must not be hoisted to the start of the run.
    follows_guess_ = follows_guess_ || guess_index(op.rule);
    if (&steps == &plan_.steps && !follows_guess_ && !depends_on_data(op.a) &&
        !depends_on_data(op.b))
      plan_.checks.push_back(std::make_unique<plan::CheckT>(check));
    else
      add_step(steps, std::move(check));
  }

  void add_bind(const ops::Bind &op, const SourceLoc &source_loc, Steps &steps) {
    plan::BindT bind;
    for (const Dim &symbol : op.symbols)
      bind.symbols.push_back(sizes_.symbol_number(symbol.symbol()));
    bind.buffer = on_host(op.values, steps);
    bind.source_loc = source_loc.str();
    buffers_.use({bind.buffer}, add_step(steps, bind));
  }

  void add_runtime_op(const Node &node, Steps &steps) {
    if (node.is<ops::SumOverRanks>()) builder_.require(ranks_feature);
    if (auto op = node.as<ops::FourierRows>(); op && op->x.dim(-1) == 1)
      builder_.require(real_fft_feature);
    plan::RuntimeOpT runtime_op;
    runtime_op.name = node.def().name;
    runtime_op.argument_sizes = sizes_(runtime_op_arguments(node));
    runtime_op.source_loc = node.source_loc().str();
    std::vector<int> used;
    auto describe = [&](const Tensor &tensor) {
      auto argument = std::make_unique<plan::ArgumentT>();
      argument->buffer = used.emplace_back(buffers_.of(tensor));
      argument->dtype = static_cast<uint8_t>(tensor.dtype());
      argument->shape_sizes = shape_sizes(tensor.type());
      return argument;
    };
    for (const Tensor &operand : node.operands()) runtime_op.operands.push_back(describe(operand));
    for (const Tensor &result : node.results()) runtime_op.results.push_back(describe(result));
    buffers_.use(used, add_step(steps, std::move(runtime_op)));
  }

  void copy(int source, int target, Steps &steps) {
    if (source == target) return;
    plan::CopyT step;
    step.source = source;
    step.target = target;
    buffers_.use({source, target}, add_step(steps, step));
  }

  /// A buffer for each result of a branch or a loop.
  std::vector<int> result_buffers(const Node &node) {
    std::vector<int> buffers;
    buffers_.device = launcher_.device;
    bind_reuses(node);
    for (const Tensor &result : node.results()) {
      std::optional<int> given = buffers_.holder_of(result);
      buffers_.bind(result,
                    buffers.emplace_back(given ? *given : buffers_.add(result.type(), true)));
    }
    return buffers;
  }

  /// Makes `values` the results of a branch or a loop, and sets its symbols to their sizes.
  void hand_over(const Node &node, const std::vector<Tensor> &values, Steps &steps) {
    std::vector<Tensor> results = node.results();
    std::vector<int> targets;
    targets.reserve(results.size());
    buffers_.device = launcher_.device;
    for (const Tensor &result : results) targets.push_back(buffers_.of(result));
    std::vector<int> sources;
    for (const Tensor &value : values) {
      int buffer = source_for(value, targets[sources.size()]);
      // A loop-carried value that changes position is saved before its own buffer is overwritten.
      bool moves = contains(targets, buffer) && buffer != targets[sources.size()];
      copy(buffer, sources.emplace_back(moves ? buffers_.add(value.type(), true) : buffer), steps);
    }
    for (size_t i = 0; i < sources.size(); ++i) copy(sources[i], targets[i], steps);

    plan::BindT bind;
    bind.source_loc = node.source_loc().str();
    Shape symbols = symbols_bound_by(node);
    for (size_t i = 0; i < results.size(); ++i)
      for (int64_t axis = 0; results[i].type().is_tensor() && axis < results[i].rank(); ++axis)
        if (const Dim &size = results[i].dim(axis); contains(symbols, size)) {
          bind.symbols.push_back(sizes_.symbol_number(size.symbol()));
          bind.sizes.push_back(sizes_(values[i].dim(axis)));
        }
    if (!bind.symbols.empty()) add_step(steps, std::move(bind));
  }

  void add_branch(const Node &node, Steps &steps) {
    auto op = ops::Cond::read(node.args());
    int flag = on_host(op.predicate, steps);
    plan::StepT &step = add_step(steps, plan::BranchT());
    plan::BranchT &branch = *step.action.AsBranch();
    branch.flag = flag;
    buffers_.use(joined(result_buffers(node), std::vector{branch.flag}), step);
    buffers_.nested(step, [&] {
      for (const Block &path : {op.when_true, op.when_false}) compute_into_results(node, path);
      add_path(node, op.when_true, branch.when_true);
      add_path(node, op.when_false, branch.when_false);
    });
  }

  /// Lets the kernels of a branch's path write its results, which saves copying them.
  void compute_into_results(const Node &node, const Block &path) {
    std::vector<Tensor> results = node.results(), values = path.results();
    for (size_t i = 0; i < results.size(); ++i)
      if (std::optional<Node> source = producer_of(values[i]);
          source && is_kernel(*source) && !buffers_.holder_of(values[i]) &&
          values[i].type() == results[i].type() && can_be_placed(values[i]) &&
          can_be_placed(results[i]))
        buffers_.bind(values[i], buffers_.of(results[i]));
  }

  void add_path(const Node &node, const Block &block, Steps &steps) {
    in_own_scope([&] {
      add_block(block, steps);
      hand_over(node, block.results(), steps);
    });
  }

  /// Each loop-carried value has one buffer, which is both the block argument and the result.
  void add_loop(const Node &node, Steps &steps) {
    auto op = ops::WhileLoop::read(node.args());
    std::vector<int> carried = result_buffers(node);
    for (const Block &block : {op.condition, op.body})
      for (size_t i = 0; const Tensor &argument : block.arguments())
        buffers_.bind(argument, carried[i++]);
    hand_over(node, op.initial, steps);
    plan::StepT &step = add_step(steps, plan::LoopT());
    plan::LoopT &loop = *step.action.AsLoop();
    buffers_.nested(step, [&] {
      in_own_scope([&] {
        add_block(op.condition, loop.condition);
        loop.flag = on_host(op.condition.results()[0], loop.condition);
        buffers_.use({loop.flag}, step);
      });
      add_path(node, op.body, loop.body);
    });
  }

  PlanBuilder &builder_;
  plan::PlanT &plan_;
  SizeTable &sizes_;
  BufferTable &buffers_;
  const Launcher &launcher_;
  const Updates &updates_ = launcher_.updates;
  bool follows_guess_ = false;
  /// The cross-device copies that are valid at this point.
  std::vector<std::pair<Tensor, int>> brought_;
  std::unordered_map<const void *, int> output_buffers_;
};

} // namespace

SharedBytes PlanBuilder::packed() const {
  flatbuffers::FlatBufferBuilder builder;
  builder.Finish(plan::Plan::Pack(builder, &plan));
  return copy_bytes({reinterpret_cast<char *>(builder.GetBufferPointer()), builder.GetSize()});
}

void PlanBuilder::require(std::string_view feature) {
  if (!contains(plan.features, feature)) plan.features.emplace_back(feature);
}

void schedule(const Graph &graph, const Launcher &launcher, PlanBuilder &plan_builder) {
  Scheduler scheduler(launcher, plan_builder);
  scheduler.bind_ports(body_of(graph));
  scheduler.bind_updates(body_of(graph));
  scheduler.add_block(body_of(graph), plan_builder.plan.steps);
  plan_builder.buffers.add_releases();
}

} // namespace sartor::codegen
