// The `sartor` MLIR dialect, and the state behind a `Graph`. A region here is MLIR's: a block
// nested in an op.
#pragma once

#include "graph/builder.h"
#include "graph/ir/mlir.h"
#include "graph/ir/model_source.h"

namespace sartor {

struct GraphTensorTypeStorage;
struct LazyGraph;

/// `!sartor.tensor<"float32[batch, 784]">`. Each axis is a symbolic `Dim`, where MLIR's builtin
/// tensor type would have `?`.
class GraphTensorType
    : public mlir::Type::TypeBase<GraphTensorType, mlir::Type, GraphTensorTypeStorage> {
public:
  using Base::Base;
  static constexpr llvm::StringLiteral name = "sartor.tensor";

  static GraphTensorType of(mlir::MLIRContext *context, const TensorType &type);
  const TensorType &type() const;
};

/// One graph, with an MLIR context of its own, so that graphs share nothing.
class GraphState : public std::enable_shared_from_this<GraphState> {
public:
  GraphState();
  GraphState(const GraphState &) = delete;
  GraphState &operator=(const GraphState &) = delete;
  ~GraphState();

  mlir::OperationName op_name(const OpDef &def) const { return names_.find(&def)->second; }
  /// Null for an op of another dialect.
  const OpDef *def_of(mlir::Operation *op) const { return defs_.lookup(op->getName()); }
  mlir::Block &body() const { return function.get()->getRegion(0).front(); }
  /// `source_loc` as an MLIR location, which holds only its text.
  mlir::Location location();
  SourceLoc source_loc_of(mlir::NameLoc location) const;
  /// The enclosing block, whose values are visible in `block`; null for the function's body.
  mlir::Block *enclosing(mlir::Block *block) const;

  mlir::Attribute encode(const Attribute &attribute);
  Attribute decode(mlir::Attribute attribute, const AttributeDef &def) const;
  /// Erases an op. If it is a large constant, whose pool entry no other op has, frees that too.
  void erase(mlir::Operation *op);
  const std::vector<Array> &weights() const { return weights_; }

  mlir::MLIRContext context{mlir::MLIRContext::Threading::DISABLED};
  mlir::OwningOpRef<mlir::Operation *> function;
  /// Where the next op goes.
  mlir::OpBuilder builder{&context};
  /// Traced blocks that no op has taken, each mapped to the block in which it was traced. They live
  /// as long as the graph, since a caller may still hold their tensors.
  llvm::DenseMap<mlir::Block *, mlir::Block *> loose_blocks;
  /// The source location of the next op.
  SourceLoc source_loc;
  /// The tensors that `Graph::tensor` finds.
  llvm::StringMap<mlir::Value> named_values;
  PortsByFunction ports{{"", {}}};
  std::vector<Port> variables;
  /// Maps each constant that `make_variable` has converted to its variable, since a caller may
  /// still hold the constant's tensor.
  llvm::DenseMap<mlir::Value, mlir::Value> made_variables;
  /// The block in which each symbol is bound.
  llvm::StringMap<mlir::Block *> symbols;
  /// Whether any op has bound a data-dependent size.
  bool has_data_symbols = false;
  /// For this and `source`, see `expansion_of` and `source_of` in graph/builder.h.
  Expansion expansion;
  std::any source;
  /// Whatever changes the program that the graph compiles to must reset this.
  std::shared_ptr<const ModelSource> model_source;

private:
  llvm::DenseMap<const OpDef *, mlir::OperationName> names_;
  llvm::DenseMap<mlir::OperationName, const OpDef *> defs_;
  /// Large constants. The IR holds only their indices.
  std::vector<Array> weights_;
  /// A cache of parsed sizes, which the IR holds as text.
  llvm::DenseMap<mlir::Attribute, Shape> shapes_;
  /// The source location behind each result of `location`.
  llvm::DenseMap<mlir::Attribute, SourceLoc> source_locs_;
};

/// Up to this many elements, a constant is held in the IR, where equal ones are merged.
constexpr int64_t max_inline_elements = 64;

/// The attribute that holds the tensor count of each operand, if the schema has several operands.
constexpr llvm::StringLiteral operand_counts_name = "operand_counts";

/// Converts between the MLIR-free handles (`Graph`, `Tensor`, `Node`, `Block`) and MLIR's objects.
struct Handles {
  /// Imports a lazy graph; see model_source.h.
  static GraphState &state(const Graph &graph) {
    return graph.state_ ? *graph.state_ : imported_state(*lazy(graph));
  }
  static GraphState &state(const Tensor &tensor) { return *tensor.graph_; }
  static FunctionPorts &ports(const Graph &graph) { return state(graph).ports.at(graph.function_); }
  static Graph graph(GraphState &state) { return Graph(state.shared_from_this()); }

  /// Null for a graph that never was lazy.
  static LazyGraph *lazy(const Graph &graph);
  static Graph graph(std::shared_ptr<LazyGraph> lazy);
  static GraphState &imported_state(LazyGraph &lazy);

  /// Throws for an empty handle.
  static mlir::Value value(const Tensor &tensor);
  static mlir::Operation *op(const Node &node) { return static_cast<mlir::Operation *>(node.op_); }
  static mlir::Block *block(const Block &block) { return static_cast<mlir::Block *>(block.block_); }

  static Tensor tensor(GraphState &state, mlir::Value value);
  static std::vector<Tensor> tensors(GraphState &state, mlir::ValueRange values);
  static Node node(GraphState &state, mlir::Operation *op);
  static Block block(GraphState &state, mlir::Block *block);
};

/// Parses text that holds one `sartor.function` into `top`, and returns that op. A saved graph is
/// not verified, since a later release may infer more precise types than those in its text.
mlir::Operation *parse_function(GraphState &state, std::string_view text, mlir::Block &top,
                                bool is_saved);

/// Throws if the op violates its schema or its type rule.
void verify_op(GraphState &state, mlir::Operation *op);

} // namespace sartor
