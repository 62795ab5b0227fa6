#include "backend/cpu/ir/state.h"

#include "backend/cpu/ir/signature.h"

#include <bit>

namespace sartor::codegen::cpu {
namespace {

namespace arith = mlir::arith;
namespace LLVM = mlir::LLVM;
namespace scf = mlir::scf;

/// Whether LLVM may hoist the op out of a loop in which its operands do not change.
bool is_plain_arithmetic(mlir::Operation *op) {
  return mlir::isa<arith::ArithDialect>(op->getDialect()) ||
         mlir::isa<LLVM::GEPOp, LLVM::SelectOp>(op);
}

bool only_feeds_prefetches(mlir::Operation *op, int max_depth = 8) {
  if (mlir::isa<LLVM::Prefetch>(op)) return true;
  return max_depth > 0 && is_plain_arithmetic(op) &&
         llvm::all_of(op->getUsers(), [&](mlir::Operation *user) {
           return only_feeds_prefetches(user, max_depth - 1);
         });
}

/// Lists all that the text of some code shows, in a fraction of the time that printing takes. The
/// context holds each op name, attribute and type once, so their addresses stand for them. A
/// constant is listed at each use, so that it does not matter which constants happen to be equal.
class KernelWalk {
public:
  explicit KernelWalk(const Code &kernel) { add_op(*kernel.state->module, {}); }
  explicit KernelWalk(mlir::Block &block) { add_block(block, {}); }

  std::vector<uintptr_t> words;
  /// The uses that `KernelSignature::sizes` lists, and their values.
  std::vector<mlir::OpOperand *> size_uses;
  Ints sizes;
  /// The uses of pointers from outside the code. `words` does not say which pointers they are.
  std::vector<mlir::OpOperand *> outside_pointer_uses;
  int64_t ops = 0;

private:
  /// The loops around an op.
  struct Nest {
    int depth = 0;
    bool is_innermost = false;
  };

  struct Definition {
    uintptr_t number;
    /// The depth of the deepest loop in which the value changes.
    int depth;
  };

  enum Mark : uint8_t {
    end_of_block,
    end_of_region,
    value_use,
    constant_use,
    size_use,
    outside_use
  };

  void add(const void *address) { words.push_back(reinterpret_cast<uintptr_t>(address)); }

  void define(mlir::ValueRange values, int depth) {
    words.push_back(values.size());
    for (mlir::Value value : values) {
      definitions_.try_emplace(value, Definition{definitions_.size(), depth});
      add(value.getType().getAsOpaquePointer());
    }
  }

  /// Cached, since building the attribute would take most of the walk's time.
  mlir::Attribute properties_of(mlir::Operation *op) {
    if (op->getPropertiesStorageSize() == 0) return {};
    auto &[known, attribute] = properties_[{op->getName(), op->hashProperties()}];
    if (!known || !op->getName().compareOpProperties(op->getPropertiesStorage(),
                                                     known->getPropertiesStorage()))
      attribute = (known = op)->getPropertiesAsAttribute();
    return attribute;
  }

  /// Whether a variable could replace the int64 constant `value` of `use` at no cost.
  static bool is_size(mlir::OpOperand &use, int64_t value, bool is_in_each_iteration) {
    mlir::Operation *op = use.getOwner();
    if (mlir::isa<scf::ForOp>(op)) return true;
    bool is_divisor = use.getOperandNumber() == 1 &&
                      mlir::isa<arith::DivUIOp, arith::DivSIOp, arith::RemUIOp, arith::RemSIOp>(op);
    if (is_divisor) return !is_in_each_iteration && mlir::isa<arith::DivUIOp>(op) && value > 0;
    // In an innermost loop, each variable would take a register where a constant is a displacement.
    return is_plain_arithmetic(op) && (!is_in_each_iteration || only_feeds_prefetches(op));
  }

  void add_variable_use(mlir::OpOperand &use) {
    if (auto known = definitions_.find(use.get()); known != definitions_.end()) {
      words.insert(words.end(), {value_use, known->second.number});
      return;
    }
    bool is_pointer = mlir::isa<LLVM::LLVMPointerType>(use.get().getType());
    if (is_pointer) outside_pointer_uses.push_back(&use);
    words.push_back(outside_use);
    add(is_pointer ? nullptr : use.get().getAsOpaquePointer());
  }

  void add_use(mlir::OpOperand &use, bool is_in_each_iteration) {
    auto constant = use.get().getDefiningOp<arith::ConstantOp>();
    if (!constant) return add_variable_use(use);
    if (constant.getType().isInteger(64)) {
      int64_t value = mlir::cast<mlir::IntegerAttr>(constant.getValue()).getInt();
      if (is_size(use, value, is_in_each_iteration)) {
        words.push_back(size_use);
        size_uses.push_back(&use);
        sizes.push_back(value);
        return;
      }
    }
    words.push_back(constant_use);
    add(constant.getValue().getAsOpaquePointer());
  }

  // Control flow is structured, so no op has successors, and definitions precede their uses.
  void add_op(mlir::Operation *op, Nest nest) {
    if (mlir::isa<arith::ConstantOp>(op)) return;
    ++ops;
    add(op->getName().getAsOpaquePointer());
    add(properties_of(op).getAsOpaquePointer());
    add(op->getRawDictionaryAttrs().getAsOpaquePointer());
    words.insert(words.end(), {op->getNumOperands(), op->getNumRegions()});
    int depth = is_plain_arithmetic(op) ? 0 : nest.depth;
    for (mlir::Value operand : op->getOperands())
      depth = std::max(depth, definitions_.lookup(operand).depth);
    for (mlir::OpOperand &use : op->getOpOperands())
      add_use(use, nest.is_innermost && depth == nest.depth);
    define(op->getResults(), depth);

    if (auto loop = mlir::dyn_cast<scf::ForOp>(op)) nest = {nest.depth + 1, is_innermost(loop)};
    for (mlir::Region &region : op->getRegions()) {
      for (mlir::Block &block : region) add_block(block, nest);
      words.push_back(end_of_region);
    }
  }

  void add_block(mlir::Block &block, Nest nest) {
    define(block.getArguments(), nest.depth);
    for (mlir::Operation &op : block) add_op(&op, nest);
    words.push_back(end_of_block);
  }

  llvm::DenseMap<mlir::Value, Definition> definitions_;
  llvm::DenseMap<std::pair<mlir::OperationName, llvm::hash_code>,
                 std::pair<mlir::Operation *, mlir::Attribute>>
      properties_;
};

/// The tables of all the kernels that share a function. A column holds one entry of each.
class ParameterTables {
public:
  ParameterTables(Code &kernel, size_t count) : tables(count), kernel_(kernel) {
    Code::State &state = *kernel.state;
    auto function = state.module->lookupSymbol<LLVM::LLVMFuncOp>("kernel");
    mlir::Block &entry = function.front();
    mlir::Value table = entry.addArgument(pointer_type(state), function.getLoc());
    function.setFunctionType(LLVM::LLVMFunctionType::get(
        function.getFunctionType().getReturnType(), llvm::to_vector(entry.getArgumentTypes())));
    table_ = {&kernel, table.getAsOpaquePointer(), DType::int64};
    state.end_of_entry = &*llvm::find_if_not(entry, llvm::IsaPred<arith::ConstantOp>);
  }

  /// The kernel's own entry of `column`.
  Value load(const Ints &column) {
    Value &value = loaded_[column];
    if (value) return value;
    if (llvm::all_equal(column)) return value = kernel_.size(column[0]);
    value = kernel_.state->at_entry([&] { return (table_ + tables[0].size()).load(); });
    for (auto [table, entry] : llvm::zip_equal(tables, column)) table.push_back(entry);
    return value;
  }

  /// Divides the unsigned `dividend` by the kernel's own entry of `divisors`, with a multiplication
  /// as LLVM would for a constant. The method is Granlund and Montgomery's, and is exact.
  Value quotient(const Value &dividend, const Ints &divisors) {
    Ints factors, first_shifts, second_shifts;
    for (int64_t divisor : divisors) {
      int bits = std::bit_width(static_cast<uint64_t>(divisor - 1));
      llvm::APInt excess(128, (uint64_t{1} << bits) - divisor);
      factors.push_back(static_cast<int64_t>(excess.shl(64).udiv(divisor).getZExtValue() + 1));
      first_shifts.push_back(std::min(bits, 1));
      second_shifts.push_back(std::max(bits - 1, 0));
    }
    auto natural = [&](const Ints &column) { return convert(load(column), DType::uint64); };
    Value high = high_product(dividend, load(factors));
    Value sum = high + ((dividend - high) >> natural(first_shifts));
    return sum >> natural(second_shifts);
  }

  std::vector<Ints> tables;

private:
  /// The upper half of an unsigned product of 128 bits.
  Value high_product(const Value &a, const Value &b) {
    mlir::ImplicitLocOpBuilder &builder = kernel_.state->builder;
    auto widened = [&](const Value &x) -> mlir::Value {
      return arith::ExtUIOp::create(builder, builder.getIntegerType(128), unwrap(x));
    };
    mlir::Value left = widened(a);
    mlir::Value product = arith::MulIOp::create(builder, left, widened(b));
    mlir::Value high = arith::ShRUIOp::create(builder, product, widened(kernel_.size(64)));
    return wrap(&kernel_, arith::TruncIOp::create(builder, builder.getI64Type(), high),
                DType::uint64);
  }

  Code &kernel_;
  Pointer table_;
  std::map<Ints, Value> loaded_;
};

/// One copy of the code in `switch_on`.
struct SwitchCase {
  /// Makes this copy serve `other` too, whose code is equal, where `index` is `number`.
  void absorb(const SwitchCase &other, const Value &index, int64_t number) {
    mlir::ImplicitLocOpBuilder &builder = index.code->state->builder;
    mlir::OpBuilder::InsertionGuard restore_position(builder);
    builder.setInsertionPoint(branch);
    mlir::Value is_other = unwrap(equal_to(index, number));
    llvm::DenseMap<std::pair<mlir::Value, mlir::Value>, mlir::Value> choices;
    for (auto [own, theirs] :
         llvm::zip_equal(walk.outside_pointer_uses, other.walk.outside_pointer_uses)) {
      if (own->get() == theirs->get()) continue;
      mlir::Value &choice = choices[{own->get(), theirs->get()}];
      if (!choice) choice = LLVM::SelectOp::create(builder, is_other, theirs->get(), own->get());
      own->set(choice);
    }
    branch.getConditionMutable().set(
        arith::OrIOp::create(builder, branch.getCondition(), is_other));
  }

  scf::IfOp branch;
  KernelWalk walk;
};

} // namespace

KernelSignature signature_of(const Code &kernel) {
  KernelWalk walk(kernel);
  std::string_view bytes(reinterpret_cast<const char *>(walk.words.data()),
                         walk.words.size() * sizeof(uintptr_t));
  return {hash128(bytes), std::move(walk.sizes), walk.ops};
}

std::vector<Ints> parameterize(Code &kernel, const std::vector<Ints> &sizes) {
  std::vector<mlir::OpOperand *> uses = KernelWalk(kernel).size_uses;
  ParameterTables parameters(kernel, sizes.size());
  for (auto [i, use] : llvm::enumerate(uses)) {
    Ints column;
    for (const Ints &own : sizes) column.push_back(own[i]);
    if (llvm::all_equal(column)) continue;
    auto division = mlir::dyn_cast<arith::DivUIOp>(use->getOwner());
    if (!division || use->getOperandNumber() == 0) {
      use->set(unwrap(parameters.load(column)));
      continue;
    }
    kernel.state->builder.setInsertionPoint(division);
    Value dividend = wrap(&kernel, division.getLhs(), DType::uint64);
    division.replaceAllUsesWith(unwrap(parameters.quotient(dividend, column)));
    division.erase();
  }
  return std::move(parameters.tables);
}

void switch_on(const Value &index, int64_t count, const std::function<void(int64_t)> &body) {
  if (count == 1 || index.known()) return body(count == 1 ? 0 : index.known().value());
  Code &code = code_of(index);
  std::vector<SwitchCase> copies;
  for (int64_t i = 0; i < count; ++i) {
    scf::IfOp branch;
    code.when(equal_to(index, i), [&] {
      branch = mlir::cast<scf::IfOp>(code.state->builder.getBlock()->getParentOp());
      body(i);
    });
    SwitchCase added{branch, KernelWalk(*branch.thenBlock())};
    auto same = std::ranges::find_if(copies, [&](const SwitchCase &copy) {
      return copy.walk.words == added.walk.words && copy.walk.sizes == added.walk.sizes;
    });
    if (same == copies.end()) {
      copies.push_back(std::move(added));
    } else {
      same->absorb(added, index, i);
      branch.erase();
    }
  }
}

} // namespace sartor::codegen::cpu
