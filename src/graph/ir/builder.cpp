#include "graph/ir/dialect.h"

#include "base/polynomial.h"
#include "graph/rules.h"

namespace sartor {
namespace {

constexpr size_t max_nesting = 64;

/// Whether an op at the insertion point may use `value`.
bool is_in_scope(const GraphState &state, mlir::Value value) {
  for (mlir::Block *block = state.builder.getInsertionBlock(); block;) {
    if (block == value.getParentBlock()) return true;
    block = state.enclosing(block);
  }
  return false;
}

mlir::Value checked_value(const GraphState &state, const Tensor &tensor) {
  mlir::Value value = Handles::value(tensor);
  if (&Handles::state(tensor) != &state)
    fail("expected a tensor of this graph, got ", tensor.type(), " of another");
  if (!is_in_scope(state, value))
    fail("expected a tensor that is in scope, got ", tensor.type(), " from inside a loop");
  return value;
}

void expect_bound_symbols(const GraphState &state, const Attribute &attribute) {
  Shape sizes;
  if (const auto *size = std::get_if<Dim>(&attribute)) sizes = {*size};
  if (const auto *shape = std::get_if<Shape>(&attribute)) sizes = *shape;
  for (const Dim &size : sizes)
    for (const std::string &symbol : symbols_in(size))
      if (std::ranges::none_of(state.inputs, [&](const Port &input) {
            return contains(input.type.shape, Dim(symbol));
          }))
        fail("expected a symbol from the shape of an input, got ", quote(symbol));
}

/// Notes an input or an output among the graph's ports.
void add_port(GraphState &state, std::vector<Port> &ports, Port port) {
  if (state.builder.getInsertionBlock() != &state.body())
    fail("inputs and outputs belong outside loops, got ", quote(port.name), " inside one");
  if (std::ranges::find(ports, port.name, &Port::name) != ports.end())
    fail("expected a new name, got ", quote(port.name), " again");
  ports.push_back(std::move(port));
}

} // namespace

std::vector<Tensor> build(const Graph &graph, const OpDef &def, const OpArgs &args) {
  GraphState &state = Handles::state(graph);
  mlir::OperationState op(state.location(), state.op_name(def));
  Ints counts;
  for (const std::vector<Tensor> &group : args.operands) {
    counts.push_back(std::ssize(group));
    for (const Tensor &tensor : group) op.addOperands(checked_value(state, tensor));
  }
  if (&def != &ops::Input::def)
    for (const Attribute &attribute : args.attributes) expect_bound_symbols(state, attribute);
  Inference inference = infer_op(def, args);
  if (&def == &ops::Input::def)
    add_port(state, state.inputs, {ops::Input::read(args).name, inference.types[0]});
  if (&def == &ops::Output::def)
    add_port(state, state.outputs, {ops::Output::read(args).name, args.operands[0][0].type()});

  for (const Requirement &open : inference.requirements)
    build(graph, ops::Check::def,
          {{}, {static_cast<int64_t>(open.relation), open.a, open.b, open.rule}, {}});
  if (counts.size() > 1 && counts != Ints(counts.size(), 1))
    op.addAttribute(operand_counts_name, state.builder.getDenseI64ArrayAttr(counts));
  for (size_t i = 0; i < args.attributes.size(); ++i)
    op.addAttribute(def.attributes[i].name, state.encode(args.attributes[i]));
  for (const TensorType &type : inference.types)
    op.addTypes(GraphTensorType::of(&state.context, type));
  for (const Block &region : args.regions) {
    state.loose_blocks.erase(Handles::block(region));
    op.addRegion()->push_back(Handles::block(region));
  }
  return Handles::tensors(state, state.builder.create(op)->getResults());
}

Block trace_block(const Graph &graph, const std::vector<TensorType> &arguments,
                  const BlockBuilder &fill) {
  GraphState &state = Handles::state(graph);
  size_t depth = 0;
  for (mlir::Block *outer = state.builder.getInsertionBlock(); outer;
       outer = state.enclosing(outer))
    if (++depth > max_nesting) fail("loops may nest ", max_nesting, " deep, got more");
  auto *block = new mlir::Block;
  state.loose_blocks[block] = state.builder.getInsertionBlock();
  for (const TensorType &type : arguments)
    block->addArgument(GraphTensorType::of(&state.context, type), state.location());

  mlir::OpBuilder::InsertionGuard restore_position(state.builder);
  state.builder.setInsertionPointToEnd(block);
  build(graph, ops::Yield::def, {{fill(Handles::tensors(state, block->getArguments()))}, {}, {}});
  return Handles::block(state, block);
}

Block expand_composite(const Node &node) {
  mlir::OpBuilder &builder = Handles::state(node.graph()).builder;
  mlir::OpBuilder::InsertionGuard restore_position(builder);
  builder.setInsertionPoint(Handles::op(node));
  OriginScope origin(node.graph(), node.origin());
  return trace_block(node.graph(), {}, [&](auto &) { return node.def().decompose(node.args()); });
}

OriginScope::OriginScope(const Graph &graph, std::string origin)
    : graph_(graph), outer_(std::exchange(Handles::state(graph).origin, std::move(origin))) {}

OriginScope::~OriginScope() { Handles::state(graph_).origin = std::move(outer_); }

bool OriginScope::is_open(const Graph &graph) { return !Handles::state(graph).origin.empty(); }

void name_tensor(const std::string &name, const Tensor &tensor) {
  Handles::state(tensor).named_values.try_emplace(name, Handles::value(tensor));
}

} // namespace sartor
