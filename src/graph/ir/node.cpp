#include "graph/ir/dialect.h"

#include "graph/ops.h"
#include "support/dtype/element.h"
#include "support/message.h"

namespace sartor {

mlir::Value Handles::value(const Tensor &tensor) {
  if (!tensor) fail("expected a tensor, got an empty handle");
  return mlir::Value::getFromOpaquePointer(tensor.value_);
}

Tensor Handles::tensor(GraphState &state, mlir::Value value) {
  if (!mlir::isa<GraphTensorType>(value.getType()))
    fail("expected a !sartor.tensor, got another type");
  Tensor tensor;
  tensor.graph_ = state.shared_from_this();
  tensor.value_ = value.getAsOpaquePointer();
  return tensor;
}

std::vector<Tensor> Handles::tensors(GraphState &state, mlir::ValueRange values) {
  std::vector<Tensor> list;
  for (mlir::Value value : values) list.push_back(tensor(state, value));
  return list;
}

Node Handles::node(GraphState &state, mlir::Operation *op) {
  Node node;
  node.graph_ = state.shared_from_this();
  node.op_ = op;
  return node;
}

Block Handles::block(GraphState &state, mlir::Block *block) {
  Block handle;
  handle.graph_ = state.shared_from_this();
  handle.block_ = block;
  return handle;
}

Graph Tensor::graph() const { return graph_of(*this); }

const TensorType &Tensor::type() const {
  return mlir::cast<GraphTensorType>(Handles::value(*this).getType()).type();
}

const Shape &Tensor::shape() const {
  const TensorType &own = type();
  if (!own.is_ranked()) fail("expected a tensor of known rank, got ", own);
  return own.shape;
}

const Dim &Tensor::dim(int64_t axis) const { return shape()[normalize_axis(axis, rank())]; }

std::vector<Tensor> Block::arguments() const {
  return Handles::tensors(*graph_, Handles::block(*this)->getArguments());
}

std::vector<Node> Block::nodes() const {
  std::vector<Node> list;
  for (mlir::Operation &op : Handles::block(*this)->without_terminator())
    list.push_back(Handles::node(*graph_, &op));
  return list;
}

std::vector<Tensor> Block::results() const {
  return Handles::tensors(*graph_, Handles::block(*this)->back().getOperands());
}

const OpDef &Node::def() const { return *graph_->def_of(Handles::op(*this)); }

OpArgs Node::args() const {
  mlir::Operation *op = Handles::op(*this);
  const OpDef &schema = def();
  Ints counts(schema.operands.size(), schema.operands.size() == 1 ? op->getNumOperands() : 1);
  if (auto stored = op->getAttrOfType<mlir::DenseI64ArrayAttr>(operand_counts_name))
    counts = stored.asArrayRef().vec();
  if (counts.size() != schema.operands.size() || llvm::sum_of(counts) != op->getNumOperands() ||
      std::ranges::any_of(counts, [](int64_t count) { return count < 0; }))
    fail("expected operands in the numbers ", counts, ", got ", op->getNumOperands());

  OpArgs args{{}, {}, regions()};
  mlir::ValueRange rest = op->getOperands();
  for (int64_t count : counts) {
    args.operands.push_back(Handles::tensors(*graph_, rest.take_front(count)));
    rest = rest.drop_front(count);
  }
  for (const AttributeDef &attribute : schema.attributes)
    args.attributes.push_back(graph_->decode(op->getAttr(attribute.name), attribute));
  return args;
}

std::vector<Tensor> Node::operands() const {
  return Handles::tensors(*graph_, Handles::op(*this)->getOperands());
}

std::vector<Tensor> Node::results() const {
  return Handles::tensors(*graph_, Handles::op(*this)->getResults());
}

Tensor Node::result() const { return Handles::tensor(*graph_, Handles::op(*this)->getResult(0)); }

std::vector<Block> Node::regions() const {
  std::vector<Block> blocks;
  for (mlir::Region &region : Handles::op(*this)->getRegions())
    blocks.push_back(Handles::block(*graph_, &region.front()));
  return blocks;
}

SourceLoc Node::source_loc() const {
  auto named = mlir::dyn_cast<mlir::NameLoc>(Handles::op(*this)->getLoc());
  if (!named || named.getName().strref() == llvm::StringRef(def().name))
    return SourceLoc::of_call("", def().name);
  return graph_->source_loc_of(named);
}

Graph Node::graph() const { return Handles::graph(*graph_); }

Block body_of(const Graph &graph) {
  GraphState &state = Handles::state(graph);
  return Handles::block(state, &state.body());
}

Graph graph_of(const Tensor &tensor) {
  Handles::value(tensor);
  return Handles::graph(Handles::state(tensor));
}

const void *id_of(const Tensor &tensor) { return Handles::value(tensor).getAsOpaquePointer(); }

std::optional<Node> producer_of(const Tensor &tensor) {
  mlir::Operation *op = Handles::value(tensor).getDefiningOp();
  return op ? std::optional(Handles::node(Handles::state(tensor), op)) : std::nullopt;
}

std::vector<Node> users_of(const Tensor &tensor) {
  std::vector<Node> users;
  for (mlir::Operation *op : Handles::value(tensor).getUsers())
    users.push_back(Handles::node(Handles::state(tensor), op));
  return users;
}

bool has_one_use(const Tensor &tensor) { return Handles::value(tensor).hasOneUse(); }

std::vector<TensorType> types_of(const std::vector<Tensor> &tensors) {
  std::vector<TensorType> types;
  types.reserve(tensors.size());
  for (const Tensor &tensor : tensors) types.push_back(tensor.type());
  return types;
}

Shape sizes_in(const Attribute &attribute) {
  if (const auto *size = std::get_if<Dim>(&attribute)) return {*size};
  const auto *shape = std::get_if<Shape>(&attribute);
  return shape ? *shape : Shape{};
}

Shape symbols_bound_by(const Node &node) {
  if (!node.def().binds_symbols()) return {};
  Shape symbols;
  OpArgs args = node.args();
  for (size_t i = 0; i < args.attributes.size(); ++i)
    if (node.def().attributes[i].binds) symbols = joined(symbols, sizes_in(args.attributes[i]));
  return symbols;
}

std::vector<const void *> structure_of(const Block &block) {
  std::vector<const void *> structure;
  llvm::SmallDenseMap<mlir::Value, size_t, 16> places;
  auto define = [&](mlir::ValueRange values) {
    for (mlir::Value value : values) {
      places[value] = structure.size();
      structure.push_back(value.getType().getAsOpaquePointer());
    }
  };
  define(Handles::block(block)->getArguments());
  for (mlir::Operation &op : *Handles::block(block)) {
    structure.push_back(op.getName().getAsOpaquePointer());
    structure.push_back(op.getAttrDictionary().getAsOpaquePointer());
    for (mlir::Value operand : op.getOperands()) // NOLINTNEXTLINE(performance-no-int-to-ptr)
      structure.push_back(reinterpret_cast<const void *>(places.at(operand)));
    define(op.getResults());
  }
  return structure;
}

std::optional<double> float_scalar(const Tensor &tensor) {
  auto constant = match<ops::Constant>(tensor);
  if (!constant || constant->value.size() != 1 || !is_float(tensor.dtype())) return std::nullopt;
  return get_element<double>(constant->value, 0);
}

} // namespace sartor
