#include "graph/ir/dialect.h"

#include "graph/rules.h"
#include "support/shape/dim_parser.h"

namespace sartor {

struct GraphTensorTypeStorage : mlir::TypeStorage {
  using KeyTy = TensorType;

  explicit GraphTensorTypeStorage(TensorType key) : type(std::move(key)) {}
  bool operator==(const KeyTy &key) const { return key == type; }
  // NOLINTNEXTLINE(readability-identifier-naming): MLIR looks for this name.
  static llvm::hash_code hashKey(const KeyTy &key) { return llvm::hash_value(key.str()); }
  static GraphTensorTypeStorage *construct(mlir::TypeStorageAllocator &allocator,
                                           const KeyTy &key) {
    return new (allocator.allocate<GraphTensorTypeStorage>()) GraphTensorTypeStorage(key);
  }

  TensorType type;
};

GraphTensorType GraphTensorType::of(mlir::MLIRContext *context, const TensorType &type) {
  return Base::get(context, type);
}

const TensorType &GraphTensorType::type() const { return getImpl()->type; }

namespace {

/// MLIR is built without exceptions, so none may unwind through it. Every callback that MLIR makes
/// into our code goes through here.
template <typename Emit, typename Action>
mlir::LogicalResult as_diagnostic(Emit emit, Action action) noexcept {
  try {
    action();
    return mlir::success();
  } catch (const std::exception &error) {
    return emit() << std::string(error.what());
  }
}

// NOLINTBEGIN(readability-identifier-naming): MLIR looks for these names.

/// The only op with a C++ class, since a dynamic op cannot be a terminator.
class YieldOp : public mlir::Op<YieldOp, mlir::OpTrait::ZeroResults, mlir::OpTrait::ZeroRegions,
                                mlir::OpTrait::VariadicOperands, mlir::OpTrait::IsTerminator> {
public:
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(YieldOp)
  using Op::Op;
  static constexpr llvm::StringLiteral getOperationName() { return "sartor.yield"; }
  static llvm::ArrayRef<llvm::StringRef> getAttributeNames() { return {}; }
};

/// Ops are registered from the generated table, and not as a class each: a class costs a third of a
/// second in every build.
class GraphDialect : public mlir::ExtensibleDialect {
public:
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(GraphDialect)
  static constexpr llvm::StringLiteral getDialectNamespace() { return "sartor"; }

  explicit GraphDialect(mlir::MLIRContext *context)
      : ExtensibleDialect(getDialectNamespace(), context, mlir::TypeID::get<GraphDialect>()) {
    addTypes<GraphTensorType>();
    addOperations<YieldOp>();
  }

  void register_op(const OpDef &def, GraphState &state) {
    auto verify = [&state](mlir::Operation *op) {
      return as_diagnostic([&] { return op->emitOpError(); }, [&] { verify_op(state, op); });
    };
    // Registered as the region verifier, so that it runs after the nested ops have been verified.
    registerDynamicOp(mlir::DynamicOpDefinition::get(
        def.name, this, [](mlir::Operation *) { return mlir::success(); }, verify));
  }

  mlir::Type parseType(mlir::DialectAsmParser &parser) const override {
    std::string text;
    if (parser.parseKeyword("tensor") || parser.parseLess() || parser.parseString(&text) ||
        parser.parseGreater())
      return {};
    TensorType type;
    if (failed(as_diagnostic([&] { return parser.emitError(parser.getNameLoc()); },
                             [&] { type = parse_tensor_type(text); })))
      return {};
    return GraphTensorType::of(getContext(), type);
  }

  void printType(mlir::Type type, mlir::DialectAsmPrinter &printer) const override {
    printer << "tensor<";
    printer.printString(mlir::cast<GraphTensorType>(type).type().str());
    printer << ">";
  }
};

// NOLINTEND(readability-identifier-naming)

} // namespace

GraphState::GraphState() {
  auto *dialect = context.getOrLoadDialect<GraphDialect>();
  for (const OpDef *def : all_ops()) {
    if (def != &ops::Yield::def) dialect->register_op(*def, *this);
    mlir::OperationName name(message("sartor.", def->name), &context);
    names_.try_emplace(def, name);
    defs_[name] = def;
  }
  mlir::OperationState main(location(), op_name(ops::Function::def));
  main.addAttribute("name", builder.getStringAttr("main"));
  main.addRegion()->emplaceBlock();
  function = mlir::Operation::create(main);
  builder.setInsertionPointToEnd(&body());
  builder.setInsertionPoint(builder.create({location(), op_name(ops::Yield::def)}));
}

GraphState::~GraphState() {
  // Loose blocks use values of the function and of each other.
  for (auto [block, outer] : loose_blocks) block->dropAllReferences();
  for (auto [block, outer] : loose_blocks) delete block;
}

mlir::Block *GraphState::enclosing(mlir::Block *block) const {
  mlir::Operation *parent = block->getParentOp();
  return parent ? parent->getBlock() : loose_blocks.lookup(block);
}

mlir::Location GraphState::location() {
  auto location = mlir::NameLoc::get(builder.getStringAttr(source_loc.str()));
  source_locs_.try_emplace(location, source_loc);
  return location;
}

SourceLoc GraphState::source_loc_of(mlir::NameLoc location) const {
  // Only ops that were parsed from text have no entry.
  auto known = source_locs_.find(location);
  return known == source_locs_.end() ? parse_source_loc(location.getName().strref())
                                     : known->second;
}

void verify_op(GraphState &state, mlir::Operation *op) {
  const OpDef &def = *state.def_of(op);
  if (static_cast<int>(op->getNumRegions()) != def.regions)
    fail("expected ", def.regions, " regions, got ", op->getNumRegions());
  for (mlir::Region &region : op->getRegions())
    if (!region.hasOneBlock() || region.front().empty() ||
        !std::ranges::all_of(region.front(), [&](auto &inner) { return state.def_of(&inner); }))
      fail("expected each region to be one block of sartor ops, got something else");
  Node node = Handles::node(state, op);
  std::vector<TensorType> inferred = infer_op(def, node.args()).types;
  if (inferred != types_of(node.results()))
    fail("the results must be ", inferred, ", got ", types_of(node.results()));
}

} // namespace sartor
