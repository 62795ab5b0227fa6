#include "graph/saved_text.h"

#include "graph/ir/dialect.h"
#include "graph/rebuild.h"
#include "graph/rules.h"

namespace sartor {
namespace {

/// An op attribute that maps each name known to `Graph::tensor` to the index of a result.
constexpr llvm::StringLiteral names_attribute = "names";

using Store = std::function<std::string(const Array &, const Tensor &)>;

void note_names(GraphState &state, mlir::Operation *op, const TensorNames &names) {
  mlir::NamedAttrList entries;
  for (mlir::OpResult result : op->getResults())
    if (auto known = names.find(result.getAsOpaquePointer()); known != names.end())
      for (const std::string &name : known->second)
        if (!name.empty())
          entries.append(name, state.builder.getI64IntegerAttr(result.getResultNumber()));
  if (!entries.empty()) op->setAttr(names_attribute, entries.getDictionary(&state.context));
}

void make_storable(GraphState &state, const Block &block, const TensorNames &names,
                   const Store &store) {
  std::vector<Node> stated = stated_nodes(block);
  auto next = stated.begin();
  for (const Node &node : block.nodes()) {
    mlir::Operation *op = Handles::op(node);
    if (next == stated.end() || next->id() != node.id()) {
      op->erase();
      continue;
    }
    ++next;
    if (!is_public_op(node.def()))
      fail("internal error: ", node.source_loc(), " holds the op ", node.def().name);
    for (const Block &region : node.regions()) make_storable(state, region, names, store);
    note_names(state, op, names);
    for (const AttributeDef &def : node.def().attributes)
      if (mlir::Attribute value = op->getAttr(def.name);
          def.kind == AttributeKind::array && mlir::isa<mlir::IntegerAttr>(value))
        op->setAttr(def.name, state.builder.getStringAttr(
                                  store(std::get<Array>(state.decode(value, def)), node.result())));
  }
}

/// Checks what `rebuild` relies on, and puts the weights in place of their keys.
class SavedReader {
public:
  SavedReader(GraphState &state, std::function<FindWeight()> open_weights)
      : state_(state), open_weights_(std::move(open_weights)) {}

  void read_regions(mlir::Operation *op) {
    if (int regions = state_.def_of(op)->regions; std::cmp_not_equal(op->getNumRegions(), regions))
      fail("expected ", regions, " regions, got ", op->getNumRegions());
    for (mlir::Region &region : op->getRegions()) {
      if (!region.hasOneBlock() || region.front().empty() ||
          state_.def_of(&region.front().back()) != &ops::Yield::def)
        fail("expected each region to be one block that ends in sartor.yield, got something else");
      for (mlir::Operation &inner : llvm::drop_end(region.front())) read_op(&inner);
    }
  }

  TensorNames names;

private:
  void read_op(mlir::Operation *op) {
    const OpDef *def = state_.def_of(op);
    if (!def || !is_public_op(*def))
      fail("expected a public op, got ", quote(op->getName().getStringRef()));
    Node node = Handles::node(state_, op);
    in_context(node.source_loc(), [&] {
      read_regions(op);
      for (mlir::NamedAttribute attribute : llvm::to_vector(op->getAttrs()))
        read_attribute(node, attribute.getName().str(), attribute.getValue());
      OpArgs args = node.args();
      for (size_t i = 0; i < args.operands.size(); ++i)
        if (def->operands[i].arity == Arity::one && args.operands[i].size() != 1)
          fail("expected one tensor for ", def->operands[i].name, ", got ",
               args.operands[i].size());
    });
  }

  void read_attribute(const Node &node, const std::string &name, mlir::Attribute value) {
    if (name == operand_counts_name) return;
    if (auto entries = mlir::dyn_cast<mlir::DictionaryAttr>(value);
        entries && name == names_attribute)
      return read_names(node, entries);
    auto def = std::ranges::find(node.def().attributes, name, &AttributeDef::name);
    if (def == node.def().attributes.end())
      fail("expected an attribute of ", node.def().name, ", got ", quote(name));
    if (def->kind != AttributeKind::array) return;
    auto key = mlir::dyn_cast<mlir::StringAttr>(value);
    auto elements = mlir::dyn_cast<mlir::DenseElementsAttr>(value);
    if (elements && element_count(elements.getType().getShape().vec()) <= max_inline_elements)
      return;
    if (!key || node.results().size() != 1)
      fail("expected one result, and a weight's key or up to ", max_inline_elements,
           " elements as ", name, ", got something else");
    if (!find_weight_) find_weight_ = open_weights_();
    Handles::op(node)->setAttr(name, state_.encode(find_weight_(key.str(), node.result().dtype())));
  }

  void read_names(const Node &node, mlir::DictionaryAttr entries) {
    std::vector<Tensor> results = node.results();
    for (mlir::NamedAttribute entry : entries) {
      auto number = mlir::dyn_cast<mlir::IntegerAttr>(entry.getValue());
      if (!number || number.getValue().getLimitedValue() >= results.size())
        fail("expected a number below ", results.size(), " for the name ",
             quote(entry.getName().strref()), ", got something else");
      names[id_of(results[number.getValue().getLimitedValue()])].push_back(entry.getName().str());
    }
  }

  GraphState &state_;
  std::function<FindWeight()> open_weights_;
  FindWeight find_weight_;
};

} // namespace

bool is_public_op(const OpDef &def) {
  using namespace ops;
  // Of these internal ops, `partition_graph` builds `call_region`, and `Graph`'s methods the rest.
  return !def.traits.internal ||
         contains(std::array{&Input::def, &DefaultInput::def, &Output::def, &Variable::def,
                             &Assign::def, &Constant::def, &EmptyContainer::def, &CallRegion::def},
                  &def);
}

std::string print_saved(const Graph &graph, const Store &store,
                        const std::function<SavedFacts()> &facts) {
  GraphState &state = Handles::state(graph);
  make_storable(state, body_of(graph), names_of(graph), store);
  for (const auto &[name, text] : facts())
    state.function.get()->setAttr(name, state.builder.getStringAttr(text));
  std::string text;
  llvm::raw_string_ostream stream(text);
  state.function.get()->print(
      stream, mlir::OpPrintingFlags().assumeVerified().useLocalScope().enableDebugInfo());
  return text + '\n';
}

std::pair<Graph, SavedFacts>
parse_saved(std::string_view text,
            const std::function<FindWeight(const SavedFacts &)> &open_weights) {
  Graph parsed;
  GraphState &state = Handles::state(parsed);
  mlir::Block top;
  mlir::Operation *function = parse_function(state, text, top, true);
  SavedFacts facts;
  for (mlir::NamedAttribute attribute : function->getAttrs())
    if (auto value = mlir::dyn_cast<mlir::StringAttr>(attribute.getValue()))
      facts[attribute.getName().str()] = value.str();
  SavedReader reader(state, [&] { return open_weights(facts); });
  reader.read_regions(function);
  return {rebuild(Handles::node(state, function).regions()[0], {.names = std::move(reader.names)}),
          facts};
}

} // namespace sartor
