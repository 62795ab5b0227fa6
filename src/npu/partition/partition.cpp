#include "npu/partition/partition.h"

#include "graph/gradients.h"
#include "graph/rewrite.h"
#include "npu/import/importer.h"
#include "npu/lower/emitter.h"
#include "npu/partition/multiply_adds.h"
#include "npu/partition/public_ops.h"
#include "npu/tosa/check.h"
#include "npu/tosa/dialect/text.h"
#include "npu/tosa/file.h"
#include "passes/fusion/staging.h"
#include "runtime/exec/inputs.h"

namespace sartor {
namespace {

using Tensors = std::vector<Tensor>;
using tosa::Code;

struct Item {
  Node node;
  /// The node's operands, and the tensors that its regions capture.
  Tensors uses;
  /// Ports and constants are neither offloaded nor reported.
  bool computes = false;
  /// Why it stays on the CPU.
  std::vector<Violation> reasons = {};

  bool is_offloaded() const { return computes && reasons.empty(); }
};

/// A group of items, lowered to one TOSA module.
struct Piece {
  Ints items;
  Tensors inputs, outputs;
  tosa::Module module;
};

class Partitioner {
public:
  Partitioner(const Graph &graph, const tosa::Target &target, const NamedArrays &variables,
              const std::vector<std::string> &fixed_state)
      : target_(target), variables_(variables), fixed_state_(fixed_state) {
    for (const Node &node : body_of(graph).nodes()) add_item(node);
  }

  Partition run() {
    while (!settle()) {
    }
    result_.target = target_.name;
    for (const Item &item : items_)
      if (item.node.is<ops::Input>()) add_input(item.node);
    std::map<int64_t, Ints> by_stage;
    for (int64_t i = 0; i < std::ssize(items_); ++i) by_stage[stages_[i]].push_back(i);
    for (const auto &[stage, members] : by_stage) {
      if (stage % 2 == 1)
        add_region(pieces_.at(stage));
      else
        for (int64_t i : members) add_cpu_node(items_[i]);
    }
    for (const Item &item : items_)
      if (auto output = item.node.as<ops::Output>()) add_output(*output);
    remove_dead_code(result_.graph);
    use_public_ops(result_.graph);
    return std::move(result_);
  }

private:
  bool is_constant(const Tensor &x) { return bool(facts_.constants.of(x)); }

  void add_item(const Node &node) {
    Tensors results = node.results();
    for (const Tensor &x : results) owners_[id_of(x)] = std::ssize(items_);
    Item &item = items_.emplace_back(node, joined(node.operands(), captured_by(node)));
    item.computes = !node.is<ops::Input>() && !node.is<ops::Output>() &&
                    (results.empty() || !std::ranges::all_of(results, [&](const Tensor &x) {
                       return is_constant(x);
                     }));
    if (!item.computes) return;
    tosa::Emitter e(target_, facts_);
    e.emit(node);
    item.reasons = e.failures;
    if (!item.reasons.empty()) return;
    for (const Tensor &x : results) e.module.main.outputs.push_back(e.carried(x));
    remove_unused(e.module);
    e.module.main.outputs.clear();
    bool converts = node.is<ops::Quantize>() || node.is<ops::Dequantize>();
    item.reasons = check_module(normalized(e.module), target_, converts ? "" : "quantise it");
  }

  void keep_on_cpu(int64_t index, Violation reason) {
    reason.node = items_[index].node.source_loc().str();
    if (items_[index].computes) items_[index].reasons.push_back(std::move(reason));
  }

  std::vector<StagedNode> staged_nodes() {
    std::vector<StagedNode> nodes;
    // A CPU node may use a symbol without using the tensor that bound it.
    std::optional<int64_t> last_binder;
    for (const Item &item : items_) {
      StagedNode &staged = nodes.emplace_back(item.is_offloaded(), Ints());
      for (const Tensor &x : item.computes || item.node.is<ops::Output>() ? item.uses : Tensors())
        staged.needs.push_back(owners_.at(id_of(x)));
      if (!item.computes || staged.is_offloaded) continue;
      if (last_binder) staged.needs.push_back(*last_binder);
      if (!symbols_bound_by(item.node).empty()) last_binder = std::ssize(nodes) - 1;
    }
    return nodes;
  }

  void find_pieces() {
    stages_ = assign_stages(staged_nodes());
    pieces_.clear();
    std::set<std::pair<int64_t, const void *>> crossed;
    for (int64_t i = 0; i < std::ssize(items_); ++i) {
      if (items_[i].is_offloaded()) pieces_[stages_[i]].items.push_back(i);
      for (const Tensor &x : items_[i].uses) {
        int64_t owner = owners_.at(id_of(x));
        if (stages_[owner] == stages_[i] || is_constant(x)) continue;
        if (items_[i].is_offloaded() && crossed.emplace(stages_[i], id_of(x)).second)
          pieces_[stages_[i]].inputs.push_back(x);
        if (items_[owner].is_offloaded() && crossed.emplace(stages_[owner], id_of(x)).second)
          pieces_[stages_[owner]].outputs.push_back(x);
      }
    }
  }

  void emit(Piece &piece) {
    tosa::Emitter e(target_, facts_);
    for (const Tensor &x : piece.inputs) {
      e.module.input_names.push_back(message("input_", e.module.input_names.size()));
      e.module.main.inputs.push_back(e.declare(x, carrier_shape(x, target_)));
    }
    for (int64_t i : piece.items) e.emit(items_[i].node);
    tosa::expect_none(e.failures, "internal error: expected a region that lowers as its nodes did");
    for (const Tensor &x : piece.outputs) {
      e.module.output_names.push_back(message("output_", e.module.output_names.size()));
      e.module.main.outputs.push_back(e.carried(x));
    }
    remove_unused(e.module);
    piece.module = normalized(std::move(e.module));
  }

  /// Moves to the CPU the nodes at the piece's boundary whose types the target's ports do not
  /// allow.
  bool has_port_types(const Piece &piece) {
    bool has_all = true;
    for (const Tensor &x : joined(piece.inputs, piece.outputs)) {
      DType dtype = tosa::held_type(x.dtype());
      if (target_.port_types.empty() || contains(target_.port_types, dtype)) continue;
      has_all = false;
      for (int64_t i : piece.items)
        if (i == owners_.at(id_of(x)) ||
            std::ranges::any_of(items_[i].uses, [&](const Tensor &used) { return used.is(x); }))
          keep_on_cpu(i, {"type", "", "", message("a type that ", target_.name, " takes and gives"),
                          join(target_.port_types), to_text(dtype)});
    }
    return has_all;
  }

  /// A region may fail the check as a whole even though each of its nodes passed alone.
  bool is_accepted(Piece &piece) {
    if (!has_port_types(piece)) return false;
    emit(piece);
    auto works = [](const tosa::Operator &op) {
      return op.code != Code::reshape && op.code != Code::identity;
    };
    std::vector<Violation> violations = check_module(piece.module, target_, "");
    if (violations.empty() && std::ranges::any_of(piece.module.main.operators, works)) return true;
    if (violations.empty())
      violations.push_back(
          {"unsupported", "", "", "expected work that is worth a region", "", "only reshapes"});
    for (const Violation &violation : violations) {
      Ints blamed = piece.items;
      std::erase_if(blamed,
                    [&](int64_t i) { return items_[i].node.source_loc().str() != violation.node; });
      for (int64_t i : blamed.empty() ? piece.items : blamed) keep_on_cpu(i, violation);
    }
    return false;
  }

  /// Returns whether every region is accepted. If not, more nodes have been moved to the CPU.
  bool settle() {
    find_pieces();
    bool is_settled = true;
    for (auto &[stage, piece] : pieces_) is_settled = is_accepted(piece) && is_settled;
    return is_settled;
  }

  void add_input(const Node &node) {
    std::string name = ops::Input::read(node.args()).name;
    Tensor &x = tensors_[id_of(node.result())];
    SourceLocScope source_loc(result_.graph, node.source_loc());
    std::optional<std::string> variable = variable_of_port(name);
    if (!variable) {
      x = result_.graph.typed_input(name, node.result().type());
      return;
    }
    name = *variable;
    // A use of the variable itself would see the assignments that come before it.
    x = identity(made_variables_[name] =
                     contains(fixed_state_, name)
                         ? result_.graph.state_variable(name, variables_.at(name))
                         : result_.graph.variable(name, variables_.at(name)));
  }

  void add_output(const ops::Output &op) {
    Tensor value = tensors_.at(id_of(op.value));
    if (std::optional<std::string> variable = variable_of_port(op.name))
      result_.graph.assign(made_variables_.at(*variable), value);
    else
      result_.graph.output(op.name, value);
  }

  void add_cpu_node(const Item &item) {
    const Node &node = item.node;
    if (node.is<ops::Input>() || node.is<ops::Output>()) return;
    if (!item.computes) {
      SourceLocScope source_loc(result_.graph, node.source_loc());
      for (const Tensor &x : node.results())
        tensors_[id_of(x)] = constant(result_.graph, facts_.constants.of(x).value());
      return;
    }
    node.is<ops::CallRegion>() ? inline_call(node) : replay(node, result_.graph, tensors_);
    std::string name = node.source_loc().str();
    auto [entry, is_new] = cpu_nodes_.try_emplace(name, result_.cpu_nodes.size());
    if (is_new) result_.cpu_nodes.push_back({name, {}});
    CpuNode &report = result_.cpu_nodes[entry->second];
    report.multiply_adds += multiply_adds(node);
    for (const Violation &reason : item.reasons)
      if (!contains(report.reasons, reason)) report.reasons.push_back(reason);
  }

  /// Inlines, as ordinary ops, a region of the source graph that this target does not accept.
  void inline_call(const Node &node) {
    auto op = ops::CallRegion::read(node.args());
    map_each(tensors_, node.results(),
             tosa::import_region(result_.graph, facts_.constants.of(op.module).value(),
                                 mapped(tensors_, op.inputs)));
  }

  static Tensor recast(const Tensor &x, const TensorType &type) {
    Tensor y = x;
    // An index that saturates stays out of range. Any other wide value is known to fit.
    if (x.dtype() != type.dtype)
      y = dtype_size(x.dtype()) > dtype_size(type.dtype) ? saturate_cast(x, type.dtype)
                                                         : astype(x, type.dtype);
    return y.shape() == type.shape ? y : reshape(y, type.shape);
  }

  void add_region(const Piece &piece) {
    const tosa::Module &module = piece.module;
    tosa::verify_in_dialect(module);
    Region region{message("region_", result_.regions.size()),
                  write_file(module),
                  {},
                  {},
                  {},
                  count_operators(module.main)};
    SourceLocScope source_loc(result_.graph, {region.name});
    Tensors inputs = mapped(tensors_, piece.inputs);
    for (size_t i = 0; i < inputs.size(); ++i) {
      const tosa::Value &value = module[module.main.inputs[i]];
      inputs[i] = recast(inputs[i], value.type());
      region.inputs.push_back({module.input_names[i], value.type()});
      region.input_bytes += static_cast<int64_t>(value.bytes());
    }
    Tensors outputs = call_module(result_.graph, module, region.module, inputs, region.name);
    for (size_t i = 0; i < outputs.size(); ++i) {
      tensors_[id_of(piece.outputs[i])] = recast(outputs[i], piece.outputs[i].type());
      region.outputs.push_back({module.output_names[i], outputs[i].type()});
      region.output_bytes += static_cast<int64_t>(module[module.main.outputs[i]].bytes());
    }
    std::set<std::string> listed;
    for (int64_t i : piece.items) {
      if (std::string name = items_[i].node.source_loc().str(); listed.insert(name).second)
        region.nodes.push_back(name);
      region.multiply_adds += multiply_adds(items_[i].node);
    }
    result_.regions.push_back(std::move(region));
  }

  const tosa::Target &target_;
  const NamedArrays &variables_;
  const std::vector<std::string> &fixed_state_;
  tosa::GraphFacts facts_{target_, false};
  std::vector<Item> items_;
  /// The item that produces each tensor.
  std::unordered_map<const void *, int64_t> owners_;
  Ints stages_;
  std::map<int64_t, Piece> pieces_;

  Partition result_;
  TensorMap tensors_;
  std::map<std::string, Tensor> made_variables_;
  std::map<std::string, size_t> cpu_nodes_;
};

Tensor as_bytes(const Graph &graph, const std::string &text) {
  return constant(graph, Array::from(std::vector<uint8_t>(text.begin(), text.end())));
}

} // namespace

Partition partition(const Graph &prepared, const tosa::Target &target, const NamedArrays &variables,
                    const std::vector<std::string> &fixed_state) {
  return Partitioner(prepared, target, variables, fixed_state).run();
}

void resolve_regions(const Graph &graph, const std::string &delegate) {
  rewrite(graph, [&](const Node &node) -> Replacement {
    auto op = node.as<ops::CallRegion>();
    if (!op) return {};
    if (!delegate.empty())
      return build(
          graph, ops::RunDelegate::def,
          {{{as_bytes(graph, delegate)}, {as_bytes(graph, op->name)}, {op->module}, op->inputs},
           {op->types},
           {}});
    Tensors results =
        tosa::import_region(graph, match<ops::Constant>(op->module).value().value, op->inputs);
    expect_types("the region's results", results, node.results());
    return results;
  });
}

} // namespace sartor
