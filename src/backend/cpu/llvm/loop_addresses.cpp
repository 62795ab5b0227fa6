#include "backend/cpu/llvm/loop_addresses.h"

#include <llvm/Analysis/LoopInfo.h>
#include <llvm/IR/Dominators.h>
#include <llvm/IR/IRBuilder.h>
#include <llvm/IR/IntrinsicInst.h>
#include <map>

// All arithmetic here is modulo 2^64 and sets no overflow flag, so each rewrite is exact.

namespace sartor::codegen::cpu {
namespace {

/// A byte offset of `value * factor * scale`. `factor` is loop-invariant, or null for 1.
struct AddressTerm {
  llvm::Value *value, *factor;
  uint64_t scale;
};

/// An address as the sum of all these.
struct LinearAddress {
  llvm::Value *root = nullptr;
  llvm::SmallVector<AddressTerm> invariant, variant;
  uint64_t constant = 0;
};

class LoopAddressReducer {
public:
  explicit LoopAddressReducer(llvm::Loop &loop)
      : loop_(loop), before_loop_(loop.getLoopPreheader()->getTerminator()) {}

  void run() {
    llvm::SmallVector<llvm::Use *> addresses;
    for (llvm::BasicBlock *block : loop_.blocks())
      for (llvm::Instruction &op : *block)
        if (llvm::isa<llvm::LoadInst, llvm::StoreInst, llvm::IntrinsicInst>(op))
          for (llvm::Use &use : op.operands())
            if (use->getType()->isPointerTy() && !loop_.isLoopInvariant(use))
              addresses.push_back(&use);
    for (llvm::Use *use : addresses) rewrite(*use);
  }

private:
  /// Bounds the work on an expression that shares its subexpressions.
  static constexpr int max_depth = 8;

  void rewrite(llvm::Use &use) {
    LinearAddress address = decomposed(use);
    if (address.variant.size() != 1 || !loop_.isLoopInvariant(address.root)) return;
    llvm::Value *base = address.root;
    for (const AddressTerm &term : address.invariant)
      base = before_loop_.CreatePtrAdd(base, product(before_loop_, term));
    llvm::IRBuilder<> here(llvm::cast<llvm::Instruction>(use.getUser()));
    llvm::Value *index = induction_for(address.variant[0]);
    base = here.CreatePtrAdd(base, index ? index : product(here, address.variant[0]));
    use.set(here.CreatePtrAdd(base, here.getInt64(address.constant)));
  }

  LinearAddress decomposed(llvm::Value *pointer) const {
    LinearAddress address;
    while (auto *step = llvm::dyn_cast<llvm::GetElementPtrInst>(pointer)) {
      if (!loop_.contains(step) || step->getNumIndices() != 1 ||
          !step->getOperand(1)->getType()->isIntegerTy(64))
        break;
      uint64_t element_bytes = step->getDataLayout().getTypeAllocSize(step->getSourceElementType());
      add_term(address, {step->getOperand(1), nullptr, element_bytes}, 0);
      pointer = step->getPointerOperand();
    }
    address.root = pointer;
    return address;
  }

  void add_term(LinearAddress &address, const AddressTerm &term, int depth) const {
    if (auto *number = llvm::dyn_cast<llvm::ConstantInt>(term.value)) {
      uint64_t scale = term.scale * number->getZExtValue();
      if (!term.factor) address.constant += scale;
      if (term.factor && scale != 0) address.invariant.push_back({term.factor, nullptr, scale});
      return;
    }
    bool is_invariant = loop_.isLoopInvariant(term.value);
    auto *op = llvm::dyn_cast<llvm::BinaryOperator>(term.value);
    if (!op || depth == max_depth || !add_operands(address, term, *op, depth + 1))
      (is_invariant ? address.invariant : address.variant).push_back(term);
  }

  /// Splits `term`, whose value is `op`. Returns false if it should stay whole.
  bool add_operands(LinearAddress &address, const AddressTerm &term, llvm::BinaryOperator &op,
                    int depth) const {
    llvm::Value *a = op.getOperand(0), *b = op.getOperand(1);
    if (op.isCommutative() &&
        (llvm::isa<llvm::Constant>(a) || (loop_.isLoopInvariant(a) && !loop_.isLoopInvariant(b))))
      std::swap(a, b);
    auto *number = llvm::dyn_cast<llvm::ConstantInt>(b);
    // An invariant sum is split only for its constant, so that neighbouring addresses share a base.
    if (!loop_.contains(&op) && !number) return false;
    auto opcode = op.getOpcode();
    if (opcode == llvm::Instruction::Add || opcode == llvm::Instruction::Sub) {
      add_term(address, {a, term.factor, term.scale}, depth);
      uint64_t scale = opcode == llvm::Instruction::Add ? term.scale : -term.scale;
      add_term(address, {b, term.factor, scale}, depth);
    } else if (opcode == llvm::Instruction::Mul && number) {
      add_term(address, {a, term.factor, term.scale * number->getZExtValue()}, depth);
    } else if (opcode == llvm::Instruction::Mul && !term.factor && loop_.isLoopInvariant(b)) {
      add_term(address, {a, b, term.scale}, depth);
    } else {
      return false;
    }
    return true;
  }

  static llvm::Value *product(llvm::IRBuilder<> &builder, const AddressTerm &term) {
    llvm::Value *value = term.factor ? builder.CreateMul(term.value, term.factor) : term.value;
    return term.scale == 1 ? value : builder.CreateMul(value, builder.getInt64(term.scale));
  }

  /// An induction variable that equals the term. Null if the term's value is not one, or if the
  /// addressing mode can scale it.
  llvm::Value *induction_for(const AddressTerm &term) {
    constexpr uint64_t max_hardware_scale = 8;
    if (!term.factor && llvm::isPowerOf2_64(term.scale) && term.scale <= max_hardware_scale)
      return nullptr;
    auto *index = llvm::dyn_cast<llvm::PHINode>(term.value);
    if (!index || index->getParent() != loop_.getHeader()) return nullptr;
    llvm::BasicBlock *entry = loop_.getLoopPreheader(), *latch = loop_.getLoopLatch();
    auto *next = llvm::dyn_cast<llvm::BinaryOperator>(index->getIncomingValueForBlock(latch));
    if (!next || next->getOpcode() != llvm::Instruction::Add || next->getOperand(0) != index ||
        !loop_.isLoopInvariant(next->getOperand(1)))
      return nullptr;

    llvm::PHINode *&scaled = inductions_[{index, term.factor, term.scale}];
    if (scaled) return scaled;
    auto times_term = [&](llvm::Value *value) {
      return product(before_loop_, {value, term.factor, term.scale});
    };
    scaled = llvm::IRBuilder<>(index).CreatePHI(index->getType(), 2);
    scaled->addIncoming(times_term(index->getIncomingValueForBlock(entry)), entry);
    llvm::Value *step = times_term(next->getOperand(1));
    scaled->addIncoming(llvm::IRBuilder<>(next).CreateAdd(scaled, step), latch);
    return scaled;
  }

  llvm::Loop &loop_;
  llvm::IRBuilder<> before_loop_;
  std::map<std::tuple<llvm::Value *, llvm::Value *, uint64_t>, llvm::PHINode *> inductions_;
};

} // namespace

void reduce_loop_addresses(llvm::Function &function) {
  llvm::DominatorTree dominators(function);
  llvm::LoopInfo loops(dominators);
  for (llvm::Loop *loop : loops.getLoopsInPreorder())
    if (loop->isInnermost() && loop->getLoopPreheader() && loop->getLoopLatch())
      LoopAddressReducer(*loop).run();
}

} // namespace sartor::codegen::cpu
