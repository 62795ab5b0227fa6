// MLIR translates the `llvm` dialect, and this file adds the builder's other ops. Each is one or
// two LLVM instructions, so converting them to that dialect first would only add a fifth to a
// compile.
#include "backend/cpu/ir/translation.h"

#include "support/message.h"

#include <llvm/ADT/TypeSwitch.h>
#include <llvm/IR/IRBuilder.h>
#include <llvm/IR/Verifier.h>
#include <mlir/Target/LLVMIR/Dialect/Builtin/BuiltinToLLVMIRTranslation.h>
#include <mlir/Target/LLVMIR/Dialect/LLVMIR/LLVMToLLVMIRTranslation.h>
#include <mlir/Target/LLVMIR/Export.h>
#include <mlir/Target/LLVMIR/ModuleTranslation.h>

namespace sartor::codegen::cpu {
namespace {

namespace arith = mlir::arith;
namespace math = mlir::math;
namespace scf = mlir::scf;
namespace vector = mlir::vector;

using LlvmValues = llvm::SmallVector<llvm::Value *>;

llvm::CmpInst::Predicate llvm_predicate(arith::CmpIPredicate predicate) {
  using P = llvm::CmpInst;
  // In the order of `CmpIPredicate`.
  constexpr std::array predicates{P::ICMP_EQ,  P::ICMP_NE,  P::ICMP_SLT, P::ICMP_SLE, P::ICMP_SGT,
                                  P::ICMP_SGE, P::ICMP_ULT, P::ICMP_ULE, P::ICMP_UGT, P::ICMP_UGE};
  return predicates[static_cast<size_t>(predicate)];
}

llvm::CmpInst::Predicate llvm_predicate(arith::CmpFPredicate predicate) {
  using P = llvm::CmpInst;
  // In the order of `CmpFPredicate`.
  constexpr std::array predicates{P::FCMP_FALSE, P::FCMP_OEQ, P::FCMP_OGT, P::FCMP_OGE,
                                  P::FCMP_OLT,   P::FCMP_OLE, P::FCMP_ONE, P::FCMP_ORD,
                                  P::FCMP_UEQ,   P::FCMP_UGT, P::FCMP_UGE, P::FCMP_ULT,
                                  P::FCMP_ULE,   P::FCMP_UNE, P::FCMP_UNO, P::FCMP_TRUE};
  return predicates[static_cast<size_t>(predicate)];
}

/// Translates one op of a kernel's entry block, with all that is nested in it. MLIR calls it, so it
/// must not throw.
class OpTranslator {
public:
  OpTranslator(llvm::IRBuilderBase &builder, mlir::LLVM::ModuleTranslation &module)
      : builder_(builder), module_(module),
        llvm_dialect_(module.getContext().getLoadedDialect<mlir::LLVM::LLVMDialect>()),
        llvm_ops_(llvm_dialect_->getRegisteredInterface<mlir::LLVMTranslationDialectInterface>()) {}

  bool translate(mlir::Operation *op) {
    if (op->getDialect() == llvm_dialect_)
      return succeeded(llvm_ops_->convertOperation(op, builder_, module_));
    if (auto loop = mlir::dyn_cast<scf::ForOp>(op)) return translate_loop(loop);
    if (auto branch = mlir::dyn_cast<scf::IfOp>(op)) return translate_branch(branch);
    llvm::Value *result = value_of(op, module_.lookupValues(op->getOperands()));
    if (!result) return op->emitError("no translation for ") << op->getName(), false;
    module_.mapValue(op->getResult(0), result);
    return true;
  }

private:
  /// The values that one predecessor brings to the block that joins several.
  struct Incoming {
    llvm::BasicBlock *block;
    LlvmValues values;
  };

  /// Null for an unknown op.
  llvm::Value *value_of(mlir::Operation *op, const LlvmValues &x) {
    using I = llvm::Instruction;
    auto type = [&] { return module_.convertType(op->getResult(0).getType()); };
    auto lanes = [&] { return llvm::cast<llvm::VectorType>(type())->getElementCount(); };
    auto binary = [&](I::BinaryOps code) {
      return [&, code](auto) { return builder_.CreateBinOp(code, x[0], x[1]); };
    };
    auto cast = [&](I::CastOps code) {
      return [&, code](auto) { return builder_.CreateCast(code, x[0], type()); };
    };
    auto intrinsic = [&](llvm::Intrinsic::ID id) {
      return [&, id](auto) { return builder_.CreateCall(declaration(id, x[0]->getType()), x); };
    };
    return llvm::TypeSwitch<mlir::Operation *, llvm::Value *>(op)
        .Case([&](arith::ConstantOp constant) {
          return mlir::LLVM::detail::getLLVMConstant(type(), constant.getValue(), op->getLoc(),
                                                     module_);
        })
        .Case<vector::FMAOp, math::FmaOp>(intrinsic(llvm::Intrinsic::fma))
        .Case<arith::AddIOp>(binary(I::Add))
        .Case<arith::SubIOp>(binary(I::Sub))
        .Case<arith::MulIOp>(binary(I::Mul))
        .Case<arith::DivSIOp>(binary(I::SDiv))
        .Case<arith::DivUIOp>(binary(I::UDiv))
        .Case<arith::RemSIOp>(binary(I::SRem))
        .Case<arith::RemUIOp>(binary(I::URem))
        .Case<arith::AndIOp>(binary(I::And))
        .Case<arith::OrIOp>(binary(I::Or))
        .Case<arith::XOrIOp>(binary(I::Xor))
        .Case<arith::ShLIOp>(binary(I::Shl))
        .Case<arith::ShRSIOp>(binary(I::AShr))
        .Case<arith::ShRUIOp>(binary(I::LShr))
        .Case<arith::AddFOp>(binary(I::FAdd))
        .Case<arith::SubFOp>(binary(I::FSub))
        .Case<arith::MulFOp>(binary(I::FMul))
        .Case<arith::DivFOp>(binary(I::FDiv))
        .Case<arith::RemFOp>(binary(I::FRem))
        .Case<arith::NegFOp>([&](auto) { return builder_.CreateFNeg(x[0]); })
        .Case<arith::CmpIOp, arith::CmpFOp>([&](auto compare) {
          return builder_.CreateCmp(llvm_predicate(compare.getPredicate()), x[0], x[1]);
        })
        .Case<arith::SelectOp>([&](auto) { return builder_.CreateSelect(x[0], x[1], x[2]); })
        .Case<arith::ExtSIOp>(cast(I::SExt))
        .Case<arith::ExtUIOp>(cast(I::ZExt))
        .Case<arith::TruncIOp>(cast(I::Trunc))
        .Case<arith::ExtFOp>(cast(I::FPExt))
        .Case<arith::TruncFOp>(cast(I::FPTrunc))
        .Case<arith::SIToFPOp>(cast(I::SIToFP))
        .Case<arith::UIToFPOp>(cast(I::UIToFP))
        .Case<arith::FPToSIOp>(cast(I::FPToSI))
        .Case<arith::FPToUIOp>(cast(I::FPToUI))
        .Case<arith::BitcastOp>(cast(I::BitCast))
        .Case<math::AbsFOp>(intrinsic(llvm::Intrinsic::fabs))
        .Case<math::SqrtOp>(intrinsic(llvm::Intrinsic::sqrt))
        .Case<math::FloorOp>(intrinsic(llvm::Intrinsic::floor))
        .Case<math::CeilOp>(intrinsic(llvm::Intrinsic::ceil))
        .Case<math::RoundEvenOp>(intrinsic(llvm::Intrinsic::roundeven))
        .Case<vector::BroadcastOp>([&](auto) { return builder_.CreateVectorSplat(lanes(), x[0]); })
        .Case([&](vector::ShuffleOp shuffle) { return shuffled(x[0], x[1], shuffle.getMask()); })
        .Case([&](vector::ExtractOp extract) {
          return builder_.CreateExtractElement(x[0], extract.getStaticPosition()[0]);
        })
        .Case([&](vector::InsertOp insert) {
          return builder_.CreateInsertElement(x[1], x[0], insert.getStaticPosition()[0]);
        })
        .Default([](mlir::Operation *) { return nullptr; });
  }

  /// Cached, since LLVM finds a declaration by formatting its name.
  llvm::Function *declaration(llvm::Intrinsic::ID id, llvm::Type *type) {
    llvm::Function *&function = intrinsics_[{id, type}];
    if (!function)
      function = llvm::Intrinsic::getOrInsertDeclaration(module_.getLLVMModule(), id, type);
    return function;
  }

  /// LLVM needs operands of one length, so the shorter is padded.
  llvm::Value *shuffled(llvm::Value *a, llvm::Value *b, llvm::ArrayRef<int64_t> picks) {
    auto length = [](llvm::Value *x) {
      return static_cast<int>(llvm::cast<llvm::FixedVectorType>(x->getType())->getNumElements());
    };
    int common = std::max(length(a), length(b));
    auto padded = [&](llvm::Value *x) {
      if (length(x) == common) return x;
      llvm::SmallVector<int> mask(common, llvm::PoisonMaskElem);
      std::iota(mask.begin(), mask.begin() + length(x), 0);
      return builder_.CreateShuffleVector(x, mask);
    };
    llvm::SmallVector<int> mask;
    for (int64_t pick : picks)
      mask.push_back(static_cast<int>(pick < length(a) ? pick : pick - length(a) + common));
    llvm::Value *first = padded(a);
    return builder_.CreateShuffleVector(first, padded(b), mask);
  }

  llvm::BasicBlock *new_block() {
    return llvm::BasicBlock::Create(builder_.getContext(), "",
                                    builder_.GetInsertBlock()->getParent());
  }

  /// Gives the block in which the code ends, and the values that it yields.
  std::optional<Incoming> translate_block(mlir::Block &block) {
    for (mlir::Operation &op : block.without_terminator())
      if (!translate(&op)) return std::nullopt;
    return Incoming{builder_.GetInsertBlock(), module_.lookupValues(block.back().getOperands())};
  }

  /// Continues in `block`, whose predecessors are those of `paths`, and defines `results` there.
  void join(llvm::BasicBlock *block, llvm::ArrayRef<Incoming> paths, mlir::ValueRange results) {
    block->moveAfter(builder_.GetInsertBlock());
    builder_.SetInsertPoint(block);
    for (auto [i, result] : llvm::enumerate(results)) {
      llvm::PHINode *phi = builder_.CreatePHI(paths[0].values[i]->getType(), paths.size());
      for (const Incoming &path : paths) phi->addIncoming(path.values[i], path.block);
      module_.mapValue(result, phi);
    }
  }

  /// Emits the loop rotated, with one test before it and one at its end.
  bool translate_loop(scf::ForOp loop) {
    llvm::Value *end = module_.lookupValue(loop.getUpperBound());
    Incoming before{builder_.GetInsertBlock(), module_.lookupValues(loop.getInitArgs())};
    Incoming first = before;
    first.values.insert(first.values.begin(), module_.lookupValue(loop.getLowerBound()));
    llvm::BasicBlock *body = new_block(), *exit = new_block();
    builder_.CreateCondBr(builder_.CreateICmpSLT(first.values[0], end), body, exit);
    join(body, first, loop.getBody()->getArguments());

    std::optional<Incoming> last = translate_block(*loop.getBody());
    if (!last) return false;
    llvm::Value *index = module_.lookupValue(loop.getInductionVar());
    llvm::Value *next = builder_.CreateAdd(index, module_.lookupValue(loop.getStep()));
    builder_.CreateCondBr(builder_.CreateICmpSLT(next, end), body, exit);
    for (auto [i, phi] : llvm::enumerate(body->phis()))
      phi.addIncoming(i == 0 ? next : last->values[i - 1], last->block);
    join(exit, {before, *last}, loop.getResults());
    return true;
  }

  bool translate_branch(scf::IfOp branch) {
    std::array starts{new_block(), new_block()};
    llvm::BasicBlock *exit = new_block();
    builder_.CreateCondBr(module_.lookupValue(branch.getCondition()), starts[0], starts[1]);
    llvm::SmallVector<Incoming, 2> sides;
    for (auto [start, region] : llvm::zip_equal(starts, branch->getRegions())) {
      join(start, {}, {});
      std::optional<Incoming> side = translate_block(region.front());
      if (!side) return false;
      builder_.CreateBr(exit);
      sides.push_back(std::move(*side));
    }
    join(exit, sides, branch.getResults());
    return true;
  }

  llvm::IRBuilderBase &builder_;
  mlir::LLVM::ModuleTranslation &module_;
  mlir::Dialect *llvm_dialect_;
  const mlir::LLVMTranslationDialectInterface *llvm_ops_;
  llvm::SmallDenseMap<std::pair<llvm::Intrinsic::ID, llvm::Type *>, llvm::Function *> intrinsics_;
};

struct BuilderOpTranslation final : mlir::LLVMTranslationDialectInterface {
  using LLVMTranslationDialectInterface::LLVMTranslationDialectInterface;

  mlir::LogicalResult convertOperation(mlir::Operation *op, llvm::IRBuilderBase &builder,
                                       mlir::LLVM::ModuleTranslation &module) const override {
    return mlir::success(OpTranslator(builder, module).translate(op));
  }
};

template <typename... Dialects>
void add_builder_op_translation(mlir::MLIRContext &context) {
  (context.getOrLoadDialect<Dialects>()->template addInterface<BuilderOpTranslation>(), ...);
}

} // namespace

void register_kernel_translation(mlir::MLIRContext &context) {
  context.loadDialect<mlir::LLVM::LLVMDialect>();
  mlir::registerBuiltinDialectTranslation(context);
  mlir::registerLLVMDialectTranslation(context);
  add_builder_op_translation<arith::ArithDialect, math::MathDialect, scf::SCFDialect,
                             vector::VectorDialect>(context);
}

std::unique_ptr<llvm::Module> translate_kernel(mlir::ModuleOp kernel, llvm::LLVMContext &context) {
  std::unique_ptr<llvm::Module> module =
      mlir::translateModuleToLLVMIR(kernel, context, "kernel", /*disableVerification=*/true);
  if (!module) fail("internal error: a kernel does not translate to LLVM IR");
  // Debian's LLVM has no assertions, so a faulty generator would crash it without the verifier.
  std::string reason;
  if (llvm::raw_string_ostream stream(reason); llvm::verifyModule(*module, &stream))
    fail("internal error: a kernel's IR is invalid: ", reason);
  return module;
}

} // namespace sartor::codegen::cpu
