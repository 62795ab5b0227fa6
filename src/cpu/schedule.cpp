#include "cpu/schedule.h"

#include "base/polynomial.h"
#include "graph/rules.h"
#include "runtime/executable.h"

namespace sartor::cpu {
namespace {

class Scheduler {
public:
  Scheduler(plan::PlanT &plan, SizeTable &sizes, BufferTable &buffers,
            const StitchedLowering &lower_stitched)
      : plan_(plan), sizes_(sizes), buffers_(buffers), lower_stitched_(lower_stitched) {}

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

  void bind_updates(const Block &body, const Updates &updates) {
    if (updates.empty()) return;
    plan_.features.emplace_back(updates_feature);
    for (const Node &node : body.nodes()) {
      auto update = updates.find(node.id());
      if (update == updates.end()) continue;
      int buffer = output_buffers_.at(update->second.id());
      buffers_.bind(node.result(), buffer);
      plan_.outputs[plan_.buffers[buffer]->position]->updates = true;
    }
  }

  void add_block(const Block &block, Steps &steps) {
    for (const Node &node : block.nodes()) {
      if (node.is<ops::Stitched>())
        in_context(node.origin(), [&] { lower_stitched_(node, steps); });
      else if (auto check = node.as<ops::Check>())
        add_check(*check, node.origin(), steps);
      else if (auto failure = node.as<ops::Failure>())
        add_check({relation_name(Relation::equal), 0, 1, failure->reason}, node.origin(), steps);
      else if (auto binder = node.as<ops::Bind>())
        add_bind(*binder, node.origin(), steps);
      else if (node.is<ops::Cond>())
        add_branch(node, steps);
      else if (node.is<ops::WhileLoop>())
        add_loop(node, steps);
      else if (node.def().traits.routine)
        add_routine(node, steps);
      else if (auto output = node.as<ops::Output>())
        copy(buffers_.of(output->value), output_buffers_.at(node.id()), steps);
      else if (!node.is<ops::Input>() && !node.is<ops::Constant>())
        fail("internal error: ", node.def().name, " was not stitched");
    }
  }

private:
  std::vector<int> shape_sizes(const TensorType &type) {
    return sizes_(type.is_tensor() ? type.shape : Shape{});
  }

  int add_port(std::vector<std::unique_ptr<plan::PortT>> &ports, plan::Storage storage,
               const std::string &name, const TensorType &type) {
    plan::PortT &port = *ports.emplace_back(std::make_unique<plan::PortT>());
    port.name = name;
    port.type = type.str();
    port.shape_sizes = shape_sizes(type);
    return buffers_.add(type, storage, std::ssize(ports) - 1);
  }

  void add_check(const ops::Check &op, const std::string &origin, Steps &steps) {
    plan::CheckT check;
    check.relation = static_cast<uint8_t>(parse_relation(op.relation));
    check.a_size = sizes_(op.a);
    check.b_size = sizes_(op.b);
    check.origin = origin;
    check.rule = op.rule;
    if (&steps == &plan_.steps && !depends_on_data(op.a) && !depends_on_data(op.b))
      plan_.checks.push_back(std::make_unique<plan::CheckT>(check));
    else
      add_step(steps, std::move(check));
  }

  void add_bind(const ops::Bind &op, const std::string &origin, Steps &steps) {
    plan::BindT bind;
    for (const Dim &symbol : op.symbols)
      bind.symbols.push_back(sizes_.symbol_number(symbol.symbol()));
    bind.buffer = buffers_.of(op.values);
    bind.origin = origin;
    buffers_.use({bind.buffer}, add_step(steps, bind));
  }

  void add_routine(const Node &node, Steps &steps) {
    if (node.is<ops::SumOverRanks>() && !contains(plan_.features, ranks_feature))
      plan_.features.emplace_back(ranks_feature);
    plan::RoutineT routine;
    routine.name = node.def().name;
    routine.argument_sizes = sizes_(routine_arguments(node));
    routine.origin = node.origin();
    std::vector<int> used;
    auto describe = [&](const Tensor &tensor) {
      auto argument = std::make_unique<plan::ArgumentT>();
      argument->buffer = used.emplace_back(buffers_.of(tensor));
      argument->dtype = static_cast<uint8_t>(tensor.dtype());
      argument->shape_sizes = shape_sizes(tensor.type());
      return argument;
    };
    for (const Tensor &operand : node.operands()) routine.operands.push_back(describe(operand));
    for (const Tensor &result : node.results()) routine.results.push_back(describe(result));
    buffers_.use(used, add_step(steps, std::move(routine)));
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
    for (const Tensor &result : node.results())
      buffers_.bind(result, buffers.emplace_back(buffers_.add(result.type(), true)));
    return buffers;
  }

  /// Makes `values` the results of a branch or a loop, and sets its symbols to their sizes.
  void hand_over(const Node &node, const std::vector<Tensor> &values, Steps &steps) {
    std::vector<Tensor> results = node.results();
    std::vector<int> targets;
    targets.reserve(results.size());
    for (const Tensor &result : results) targets.push_back(buffers_.of(result));
    std::vector<int> sources;
    for (const Tensor &value : values) {
      int buffer = buffers_.of(value);
      // A carried value that changes places is set aside before its own buffer is written.
      bool moves = contains(targets, buffer) && buffer != targets[sources.size()];
      copy(buffer, sources.emplace_back(moves ? buffers_.add(value.type(), true) : buffer), steps);
    }
    for (size_t i = 0; i < sources.size(); ++i) copy(sources[i], targets[i], steps);

    plan::BindT bind;
    bind.origin = node.origin();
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
    plan::StepT &step = add_step(steps, plan::BranchT());
    plan::BranchT &branch = *step.action.AsBranch();
    branch.flag = buffers_.of(op.predicate);
    buffers_.use(joined(result_buffers(node), std::vector{branch.flag}), step);
    buffers_.nested(step, [&] {
      add_block(op.when_true, branch.when_true);
      hand_over(node, op.when_true.results(), branch.when_true);
      add_block(op.when_false, branch.when_false);
      hand_over(node, op.when_false.results(), branch.when_false);
    });
  }

  /// The carried values have one buffer each, which serves as argument and as result.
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
      add_block(op.condition, loop.condition);
      loop.flag = buffers_.of(op.condition.results()[0]);
      buffers_.use({loop.flag}, step);
      add_block(op.body, loop.body);
      hand_over(node, op.body.results(), loop.body);
    });
  }

  plan::PlanT &plan_;
  SizeTable &sizes_;
  BufferTable &buffers_;
  const StitchedLowering &lower_stitched_;
  std::unordered_map<const void *, int> output_buffers_;
};

} // namespace

void schedule(const Graph &graph, const Updates &updates, plan::PlanT &plan, SizeTable &sizes,
              BufferTable &buffers, const StitchedLowering &lower_stitched) {
  Scheduler scheduler(plan, sizes, buffers, lower_stitched);
  scheduler.bind_ports(body_of(graph));
  scheduler.bind_updates(body_of(graph), updates);
  scheduler.add_block(body_of(graph), plan.steps);
  buffers.add_releases();
}

} // namespace sartor::cpu
