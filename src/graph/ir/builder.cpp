#include "graph/ir/dialect.h"

#include "graph/element_types.h"
#include "graph/rules.h"
#include "support/shape/polynomial.h"

namespace sartor {
namespace {

constexpr size_t max_nesting = 64;

/// Whether an op at the insertion point may use the values defined in `home`.
bool is_in_scope(const GraphState &state, const mlir::Block *home) {
  for (mlir::Block *block = state.builder.getInsertionBlock(); block;) {
    if (block == home) return true;
    block = state.enclosing(block);
  }
  return false;
}

mlir::Value checked_value(const GraphState &state, const Tensor &tensor) {
  mlir::Value value = Handles::value(tensor);
  if (&Handles::state(tensor) != &state)
    fail("expected a tensor of this graph, got ", tensor.type(), " of another");
  if (!is_in_scope(state, value.getParentBlock()))
    fail("expected a tensor that is in scope, got ", tensor.type(),
         " from inside a loop or a branch");
  return value;
}

/// `args` with each constant that `make_variable` has converted replaced by its variable. Empty if
/// there is no such operand.
std::optional<OpArgs> with_made_variables(GraphState &state, const OpArgs &args) {
  std::optional<OpArgs> current;
  for (size_t i = 0; i < args.operands.size() && !state.made_variables.empty(); ++i)
    for (size_t j = 0; j < args.operands[i].size(); ++j)
      if (mlir::Value variable = state.made_variables.lookup(Handles::value(args.operands[i][j]))) {
        if (!current) current = args;
        current->operands[i][j] = Handles::tensor(state, variable);
      }
  return current;
}

void expect_bound_symbols(const GraphState &state, const Attribute &attribute) {
  for (const Dim &size : sizes_in(attribute))
    for (const std::string &symbol : symbols_in(size))
      if (!is_in_scope(state, state.symbols.lookup(symbol)))
        fail("expected a symbol from the shape of an input or of a tensor in scope, got ",
             quote(symbol));
}

void add_port(GraphState &state, std::vector<Port> &ports, Port port,
              const std::vector<Port> &others = {}) {
  if (state.builder.getInsertionBlock() != &state.body())
    fail("inputs, outputs and variables belong outside loops and branches, got ", quote(port.name),
         " inside one");
  for (const std::vector<Port> *taken : {&std::as_const(ports), &others})
    if (std::ranges::find(*taken, port.name, &Port::name) != taken->end())
      fail("expected a new name, got ", quote(port.name), " again");
  ports.push_back(std::move(port));
}

/// Records an input, an output or a variable, and the symbols that an input binds.
void note_port(GraphState &state, const OpDef &def, const OpArgs &args,
               const std::vector<TensorType> &types) {
  auto name = [&] { return std::get<std::string>(args.attributes.front()); };
  auto ports = [&]() -> auto & {
    return state.ports[std::get<std::string>(args.attributes.back())];
  };
  if (&def == &ops::Variable::def) return add_port(state, state.variables, {name(), types[0]});
  if (&def == &ops::Output::def)
    return add_port(state, ports().outputs, {name(), args.operands[0][0].type()});
  if (&def == &ops::Input::def)
    add_port(state, ports().inputs, {name(), types[0]}, ports().default_inputs);
  else if (&def == &ops::DefaultInput::def)
    add_port(state, ports().default_inputs, {name(), types[0]}, ports().inputs);
  else
    return;
  for (const Dim &size : types[0].shape)
    if (!size.is_constant()) state.symbols[size.symbol()] = &state.body();
}

} // namespace

std::vector<Tensor> build(const Graph &graph, const OpDef &def, const OpArgs &args) {
  GraphState &state = Handles::state(graph);
  if (std::optional<OpArgs> current = with_made_variables(state, args))
    return build(graph, def, *current);
  mlir::OperationState op(state.location(), state.op_name(def));
  Ints counts;
  for (const std::vector<Tensor> &group : args.operands) {
    counts.push_back(std::ssize(group));
    for (const Tensor &tensor : group) op.addOperands(checked_value(state, tensor));
  }
  declare_symbols(graph, def, args);
  if (&def != &ops::DefaultInput::def)
    for (const Attribute &attribute : args.attributes) expect_bound_symbols(state, attribute);
  Inference inference = infer_op(def, args);
  note_port(state, def, args, inference.types);
  state.source.reset();
  state.model_source.reset();

  for (const Requirement &open : inference.requirements) add_check(graph, open);
  if (counts.size() > 1 && counts != Ints(counts.size(), 1))
    op.addAttribute(operand_counts_name, state.builder.getDenseI64ArrayAttr(counts));
  for (size_t i = 0; i < args.attributes.size(); ++i)
    if (const auto *text = std::get_if<std::string>(&args.attributes[i]); !text || !text->empty())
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
    if (++depth > max_nesting) fail("loops and branches may nest ", max_nesting, " deep, got more");
  auto *block = new mlir::Block;
  state.loose_blocks[block] = state.builder.getInsertionBlock();
  for (const TensorType &type : arguments)
    block->addArgument(GraphTensorType::of(&state.context, type), state.location());

  mlir::OpBuilder::InsertionGuard restore_position(state.builder);
  state.builder.setInsertionPointToEnd(block);
  build(graph, ops::Yield::def, {{fill(Handles::tensors(state, block->getArguments()))}, {}, {}});
  return Handles::block(state, block);
}

void discard_block(const Graph &graph, const Block &block) {
  if (Handles::state(graph).loose_blocks.contains(Handles::block(block)))
    Handles::block(block)->dropAllReferences();
}

void discard_loose_blocks(const Graph &graph) {
  for (auto [block, outer] : Handles::state(graph).loose_blocks) block->dropAllReferences();
}

Dim fresh_symbol(const Graph &graph, bool may_be_negative) {
  GraphState &state = Handles::state(graph);
  for (size_t number = state.symbols.size();; ++number) {
    std::string name = message(may_be_negative ? "?s" : "?", number);
    if (state.symbols.try_emplace(name, state.builder.getInsertionBlock()).second) return name;
  }
}

void declare_symbols(const Graph &graph, const OpDef &def, const OpArgs &args) {
  GraphState &state = Handles::state(graph);
  for (size_t i = 0; i < args.attributes.size(); ++i)
    for (const Dim &symbol : def.attributes[i].binds ? sizes_in(args.attributes[i]) : Shape{}) {
      state.symbols.try_emplace(symbol.symbol(), state.builder.getInsertionBlock());
      state.has_data_symbols = true;
    }
}

std::vector<Tensor> build_before(const Node &node,
                                 const std::function<std::vector<Tensor>()> &action) {
  mlir::OpBuilder &builder = Handles::state(node.graph()).builder;
  mlir::OpBuilder::InsertionGuard restore_position(builder);
  builder.setInsertionPoint(Handles::op(node));
  SourceLocScope source_loc(node.graph(), node.source_loc());
  return action();
}

Block expand_composite(const Node &node) {
  Block block;
  build_before(node, [&] {
    block = trace_block(node.graph(), {}, [&](auto &) { return decomposition_of(node); });
    return block.results();
  });
  return block;
}

SourceLocScope::SourceLocScope(const Graph &graph, SourceLoc source_loc)
    : graph_(graph),
      outer_(std::exchange(Handles::state(graph).source_loc, std::move(source_loc))) {}

SourceLocScope::~SourceLocScope() { Handles::state(graph_).source_loc = std::move(outer_); }

bool SourceLocScope::is_open(const Graph &graph) {
  return !Handles::state(graph).source_loc.empty();
}

void name_tensor(const std::string &name, const Tensor &tensor) {
  Handles::state(tensor).named_values.try_emplace(name, Handles::value(tensor));
}

} // namespace sartor
